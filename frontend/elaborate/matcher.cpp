#include "frontend/elaborate/matcher.h"

#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/stored.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {

std::string Matcher::title(const Subject& subject) {
  return subject.name.empty() ? "the result" + in_part(subject.path)
                              : fmt::format("`{}{}`", subject.name, subject.path);
}

std::string Matcher::mismatch(const Subject& subject) const {
  Type whole = *subject.type;
  whole.shape.insert(whole.shape.begin(), subject.outer.begin(), subject.outer.end());
  for (Type::Spread& spread : whole.spreads) spread.position += subject.outer.size();
  const std::string of_owner = owner_.empty() ? "" : fmt::format(" of `{}`", owner_);
  const std::string expected =
      whole.kind == Type::Kind::any ? "an array of shape " + shape_text(whole.shape) : to_string(whole);
  return fmt::format("{}{} must be {}, but it is {}", title(subject), of_owner, expected,
                     type_name(subject.value));
}

Value Matcher::match(const Type& type, const Value& value, const std::string& name) {
  return match_part({name, "", &type, value}, false);
}

Value Matcher::match_part(Subject subject, bool is_from_file) {
  const Type& type = *subject.type;
  if (type.kind == Type::Kind::any && subject.outer.empty()) return subject.value;
  if (is_stored(usable(context_, subject.value)) && !is_from_file) {
    subject.value = convert_stored(context_, type, subject.value, title(subject));
    is_from_file = true;
  }
  const std::size_t position = subjects_.size();
  subjects_.push_back(subject);

  if (type.kind == Type::Kind::any) {
    for (const Numeric& leaf : leaves_of(subject.value)) {
      ir::Sizes leading = leaf.shape();
      leading.resize(std::min(leading.size(), subject.outer.size()));
      constrain(position, subject.outer, leading);
    }
    return subject.value;
  }
  if (type.kind == Type::Kind::tensor) {
    const Numeric* tensor = real_part(subject.value);
    if (tensor == nullptr)
      context_.fail(mismatch(subject),
                    help(subject.value.tuple() != nullptr && !subject.value.is_unit() && !is_from_file
                             ? "a tensor is written in square brackets: `[1, 2]`"
                         : is_from_file && subject.value.aggregate() != nullptr
                             ? "a file of several tensors, like a table with a header, is a record: take a "
                               "struct, or for a table a matrix"
                             : ""));
    constrain(position, expand(position, tensor->shape()), tensor->shape());
    if (type.element_variable) {
      element_uses_.push_back({type.element_variable, position});
    } else if (is_complex(subject.value) && !type.element.is_complex) {
      context_.fail(mismatch(subject), help("take `real(z)`, `imag(z)` or `abs(z)`"));
    } else if (type.element.is_typed() &&
               (!can_become(*tensor, type.element) ||
                (tensor->is_typed() && element_of(subject.value) != type.element))) {
      context_.fail(mismatch(subject), help(fmt::format("types never convert silently: cast it with `{}(x)`",
                                                        type_name(type.element))));
    }
    return subject.value;
  }

  const Aggregate* aggregate = subject.value.aggregate();
  if (aggregate == nullptr || aggregate->children.size() != type.children.size() ||
      aggregate->fields != type.layout.fields || aggregate->is_tuple != type.layout.is_tuple ||
      (aggregate->name != type.layout.name && !aggregate->name.empty())) {
    const bool is_namesake =
        aggregate != nullptr && !aggregate->name.empty() && aggregate->name == type.layout.name;
    context_.fail(mismatch(subject),
                  help(is_namesake ? "two structs have this name, and their fields differ" : ""));
  }
  // The array's axes are checked on its leaves, so stacked leaves may stand for an array.
  Aggregate result = type.layout;
  const ir::Sizes axes = expand(position, array_shape(*aggregate));
  result.array_rank = axes.size();
  for (std::size_t k = 0; k < type.children.size(); ++k) {
    const std::string selector = is_from_file && result.is_tuple ? fmt::format(".{}", k) : result.selector(k);
    result.children.push_back(
        match_part({subject.name, subject.path + selector, &type.children[k], aggregate->children[k], axes},
                   is_from_file));
  }
  return result;
}

/// The subject's whole expected shape. An unbound `*S` takes what the rest leaves of `actual`.
ir::Sizes Matcher::expand(std::size_t subject, const ir::Sizes& actual) {
  const Type& type = *subjects_[subject].type;
  ir::Sizes shape = subjects_[subject].outer;
  const Type::Spread* unbound = nullptr;
  std::size_t gap = 0;
  auto spread = type.spreads.begin();
  for (std::size_t axis = 0; axis <= type.shape.size(); ++axis) {
    for (; spread != type.spreads.end() && spread->position == axis; ++spread) {
      if (const std::optional<ir::Sizes>& known = spreads_.at(spread->name)) {
        shape.insert(shape.end(), known->begin(), known->end());
      } else if (unbound != nullptr) {
        context_.fail(
            fmt::format("{} has two unbound spreads, `*{}` and `*{}`, but a shape can bind only one",
                        to_string(type), unbound->name, spread->name));
      } else {
        unbound = &*spread;
        gap = shape.size();
      }
    }
    if (axis < type.shape.size()) shape.push_back(type.shape[axis]);
  }
  if (unbound == nullptr) return shape;
  if (actual.size() < shape.size()) {
    context_.fail(fmt::format("{}: it needs at least {}", mismatch(subjects_[subject]),
                              counted(shape.size(), "axis", "axes")));
  }
  const ir::Sizes taken(actual.begin() + std::ptrdiff_t(gap),
                        actual.begin() + std::ptrdiff_t(gap + actual.size() - shape.size()));
  spreads_[unbound->name] = taken;
  context_.frame->declare(unbound->name, tuple_of_sizes(taken));
  shape.insert(shape.begin() + std::ptrdiff_t(gap), taken.begin(), taken.end());
  return shape;
}

void Matcher::constrain(std::size_t subject, const ir::Sizes& expected, const ir::Sizes& actual) {
  if (expected.size() != actual.size()) {
    context_.fail(fmt::format("{}: it has {}, not {}", mismatch(subjects_[subject]),
                              counted(actual.size(), "axis", "axes"), expected.size()));
  }
  for (std::size_t axis = 0; axis < expected.size(); ++axis) {
    if (expected[axis] != actual[axis]) constraints_.push_back({expected[axis], actual[axis], subject});
  }
}

ir::Size Matcher::substitute(const ir::Size& size) const {
  return size.substitute([&](const ir::Value& value) {
    const auto found = solved_.find(value);
    return found != solved_.end() ? found->second : ir::Size(value);
  });
}

ir::Values Matcher::unknowns(const ir::Size& size) const {
  ir::Values found;
  size.for_each_value([&](const ir::Value& value) {
    if (is_placeholder(value) && std::ranges::count(found, value) == 0) found.push_back(value);
  });
  return found;
}

/// Solves `a * V + b = actual` for V. Whether it divides is left to `verify`.
bool Matcher::infer(const Constraint& constraint, bool only_if_alone) {
  if (only_if_alone && !constraint.expected.variable()) return false;
  const ir::Size expected = substitute(constraint.expected);
  const ir::Values variables = unknowns(expected);
  const std::optional<ir::Size> factor =
      variables.size() == 1 ? expected.coefficient_of(variables[0]) : std::nullopt;
  if (!factor) return false;
  const ir::Size multiple = constraint.actual - expected.substitute(variables[0], 0);
  const ir::Size size = divide_exactly(multiple, *factor).value_or(floor_divide(multiple, *factor));
  solved_.emplace(variables[0], size);
  solved_by_.emplace(variables[0], constraint.subject);
  if (!only_if_alone && !context_.builder.proves_non_negative(size)) {
    const auto now = context_.insist(size.constant().has_value());
    context_.check_at_most(
        0, size,
        {fmt::format("{}: {} would be ", mismatch(subjects_[constraint.subject]), variables[0].name()),
         size});
  }
  return true;
}

void Matcher::verify(const Constraint& constraint, bool must_infer_all) {
  const ir::Size expected = substitute(constraint.expected);
  if (expected == constraint.actual) return;
  const Subject& subject = subjects_[constraint.subject];
  if (const ir::Values open = unknowns(expected); !open.empty()) {
    if (!must_infer_all) return;
    context_.fail(fmt::format("cannot infer the size {} from {} in the type of {}", open[0].name(),
                              to_string(constraint.expected), title(subject)),
                  help("a size variable must appear alone, or as `a * V + b`, in some parameter"));
  }
  const bool may_agree = !(expected - constraint.actual).constant();
  if (sizes_ == Sizes::checked_when_run && may_agree) {
    context_.check(
        context_.builder.apply(ir::Primitive::equal, {expected.value(), constraint.actual.value()}),
        {mismatch(subject) + ": ", constraint.actual, " is not ", expected});
    return;
  }
  std::vector<Note> notes;
  for (const ir::Value& variable : unknowns(constraint.expected)) {
    const auto source = solved_by_.find(variable);
    if (source == solved_by_.end() ||
        (source->second == constraint.subject && !constraint.expected.variable()))
      continue;
    notes.push_back(
        {Note::Kind::note, fmt::format("{} is {}, from {}", variable.name(), to_string(solved_.at(variable)),
                                       title(subjects_[source->second]))});
  }
  const bool is_own_source = notes.empty() && !unknowns(constraint.expected).empty();
  if (may_agree)
    notes.push_back(
        {Note::Kind::help,
         "sizes must agree for all values; the annotation on a `let` is checked when the function runs"});
  context_.fail(fmt::format("{}: {} is not {}", mismatch(subject), to_string(constraint.actual),
                            to_string(is_own_source ? constraint.expected : expected)),
                notes);
}

void Matcher::solve_elements() {
  std::map<ir::Value, std::size_t> leaders;  // the subject whose type each variable has so far
  for (const auto& [variable, position] : element_uses_) {
    std::size_t& leader = leaders.try_emplace(variable, position).first->second;
    const Numeric& known = *real_part(subjects_[leader].value);
    const Numeric& next = *real_part(subjects_[position].value);
    const std::optional<Element> common = common_element(std::array{known, next});
    if (!common) {
      context_.fail(fmt::format("{}: {} is {}, from {}", mismatch(subjects_[position]), variable.name(),
                                type_name(element_of(subjects_[leader].value)), title(subjects_[leader])),
                    cast_advice(known.element(), next.element()));
    }
    if (*common != known.element()) leader = position;
    Element& element = elements_[variable];
    element = {common->type, common->typing, element.is_complex || is_complex(subjects_[position].value)};
  }
}

void Matcher::solve(bool must_infer_all) {
  for (const Constraint& constraint : constraints_) infer(constraint, true);
  for (bool has_progressed = solved_.size() < variables_.size(); has_progressed;) {
    has_progressed = std::ranges::any_of(
        constraints_, [&](const Constraint& constraint) { return infer(constraint, false); });
  }
  for (const Constraint& constraint : constraints_) verify(constraint, must_infer_all);
  solve_elements();

  for (std::size_t k = 0; k < variable_positions_.size(); ++k) {
    const ir::Value& variable = variables_[k];
    Value& value = (*context_.frame)[variable_positions_[k]].value;
    if (solved_.contains(variable) && elements_.contains(variable)) {
      context_.fail(fmt::format("{} is used both as a size and as an element type", variable.name()));
    } else if (solved_.contains(variable)) {
      value = untyped(solved_.at(variable));
    } else if (elements_.contains(variable)) {
      value = elements_.at(variable);
    } else {
      value =
          Unusable{fmt::format("{} is not known here, since no argument's shape holds it", variable.name())};
    }
  }
}

Value Matcher::convert_part(const Type& type, const Value& value, ir::Sizes outer) {
  if (type.kind == Type::Kind::any) return value;
  const bool adopts_sizes = sizes_ == Sizes::checked_when_run;
  const Element element = type.element_variable ? elements_.at(type.element_variable) : type.element;
  if (element.is_complex) {
    const Type part{
        .kind = Type::Kind::tensor, .element = {element.type, element.typing}, .shape = type.shape};
    return map_leaves(as_complex(context_, value),
                      [&](const Numeric& leaf) { return convert_part(part, leaf, outer); });
  }
  for (std::size_t axis = 0; adopts_sizes && axis < type.shape.size(); ++axis)
    outer.push_back(substitute(type.shape[axis]));
  if (const Aggregate* aggregate = value.aggregate()) {
    Values children;
    for (std::size_t k = 0; k < type.children.size(); ++k)
      children.push_back(convert_part(type.children[k], aggregate->children[k], outer));
    return aggregate->with_children(std::move(children));
  }
  Numeric tensor = *value.numeric();
  if (type.element_variable || element.is_typed()) tensor = frontend::convert(context_, tensor, element);
  if (!adopts_sizes || outer == tensor.shape()) return tensor;
  for (std::size_t axis = 0; axis < outer.size(); ++axis) {
    if (!unknowns(outer[axis]).empty()) outer[axis] = tensor.shape()[axis];
  }
  return tensor.with(context_.builder.tabulate(
      outer, [&](const ir::Sizes& index) { return context_.builder.read(tensor.value, index); }));
}

Value Matcher::convert(const Type& type, const Value& value) { return convert_part(type, value, {}); }

Value Matcher::conform(const Type& type, const Value& value, const std::string& name) {
  const Value matched = match(type, value, name);
  solve(false);
  return convert(type, matched);
}

}  // namespace tdl::frontend
