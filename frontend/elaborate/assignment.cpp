// Assignment to a variable or to a part of one.
#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/indexing.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/operators.h"
#include "frontend/elaborate/stored.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

using syntax::Operator;

std::size_t assignable_variable(Context& context, const std::string& name) {
  Frame& frame = *context.frame;
  const std::optional<std::size_t> position = frame.find(name);
  if (!position) {
    const bool is_own = frame.module->find(name) != nullptr;
    context.fail(
        is_own ? fmt::format("cannot assign to `{}`, which is defined at the top of the file", name)
               : fmt::format("cannot assign to `{}`, which has not been declared", name),
        help(fmt::format("declare it with `let {0} = …`, or with `var {0} = …` if it changes", name)));
  }
  const Variable& variable = frame[*position];
  const std::string cannot = fmt::format("cannot assign to `{}`", name);
  switch (variable.kind) {
    case Variable::Kind::variable: break;
    case Variable::Kind::captured_variable:
      context.fail(cannot + ": a closure cannot assign to an outer `var`",
                   help("return the new value, and assign it outside"));
    case Variable::Kind::index:
      context.fail(cannot + ", which the loop binds", help("use a `var` and a `while`"));
    case Variable::Kind::parameter:
      context.fail(cannot + ", which is a parameter",
                   help(fmt::format("make a variable of it first: `var {0} = {0}`", name)));
    case Variable::Kind::constant:
      context.fail(cannot + ", which is not a `var`",
                   {{Note::Kind::help, fmt::format("declare it with `var {}` instead of `let`", name),
                     variable.definition != nullptr ? *variable.definition : Location{}}});
  }
  if (*position < frame.sealed) {
    context.fail(fmt::format("{}: {} cannot assign to an outer `var`", cannot, frame.sealed_by),
                 help("use a `for` loop"));
  }
  usable(context, variable.value);
  return *position;
}

/// Rebuilds a variable's value along the fields and indices of an assignment's target.
class Update {
 public:
  Update(Context& context, std::size_t variable, std::optional<Operator> op, const syntax::Node& target)
      : context_(context), variable_(variable), op_(op), target_(syntax::excerpt(target->location)) {}

  /// `selection` is what the steps so far choose of `current`'s leaves.
  Value follow(const Value& current, Selection selection, std::span<const syntax::Syntax* const> steps,
               const Value& value) {
    if (steps.empty()) return store(current, selection, value);
    if (const auto* member = steps.front()->as<syntax::Member>()) {
      const std::size_t position =
          field_position(context_, current, member->name, syntax::text_of(member->base->location));
      return follow_child(current, position, selection, steps, value);
    }
    if (!selection.shape.empty()) {
      // An index into a slice: update a copy of the slice, and write that back.
      require_order();
      const Value part = follow(read_selection(context_, current, selection), {}, steps, value);
      const Override plain(op_, std::nullopt);
      return store(current, selection, part);
    }
    const std::vector<Subscript> subscripts =
        evaluate_subscripts(context_, steps.front()->as<syntax::Index>()->subscripts);
    if (current.aggregate() != nullptr && !is_complex(current) &&
        current.aggregate()->array_rank == selection.source.size()) {
      return follow_child(current, child_position(context_, current, subscripts), selection, steps, value);
    }
    select(context_, current, subscripts, selection);
    is_indexed_ = true;
    return follow(current, std::move(selection), steps.subspan(1), value);
  }

 private:
  bool is_accumulator() const { return (*context_.frame)[variable_].is_accumulator; }
  void require_order() const {
    if (is_accumulator()) throw NeedsOrder{context_.frame, variable_};
  }

  Value follow_child(const Value& current, std::size_t position, const Selection& selection,
                     std::span<const syntax::Syntax* const> steps, const Value& value) {
    Aggregate changed = *current.aggregate();
    changed.children[position] = follow(changed.children[position], selection, steps.subspan(1), value);
    return changed;
  }

  Value store(const Value& current, const Selection& selection, const Value& given) {
    // With repeated positions, NumPy's `x[ids] += e` adds only the last.
    if (selection.gather) require_order();
    if (is_accumulator()) return write(current, selection, given, "");
    if (op_)
      return write(current, selection,
                   apply_operator(context_, *op_, read_selection(context_, current, selection), given), "");
    return write(current, selection, is_stored(given) ? convert_stored(current, selection, given) : given,
                 "");
  }

  Value convert_stored(const Value& current, const Selection& selection, const Value& stored) {
    return frontend::convert_stored(context_, type_of(read_selection(context_, current, selection)), stored,
                                    fmt::format("`{}`", target_));
  }

  [[noreturn]] void refuse(const std::string& path, const std::string& has, const std::string& given,
                           std::vector<Note> notes) const {
    context_.fail(fmt::format("`{}{}` is {}, and cannot be assigned {}", target_, path, has, given),
                  std::move(notes));
  }

  Value write(const Value& current, const Selection& selection, const Value& value, const std::string& path) {
    if (current.numeric() != nullptr && value.numeric() != nullptr)
      return write_tensor(*current.numeric(), selection, *value.numeric(), path);
    if (is_complex(current) && value.numeric() != nullptr)
      return write(current, selection, as_complex(context_, value), path);
    if (const Numeric* real = current.numeric(); real != nullptr && !real->is_typed() && is_complex(value))
      return write(made_complex(*real), selection, value, path);
    const Aggregate* aggregate = current.aggregate();
    const bool is_number = real_part(value) != nullptr && real_part(value)->value.is_scalar();
    const bool is_spread = (is_accumulator() || is_indexed_) && is_number && !is_complex(current);
    if (aggregate == nullptr && current.numeric() == nullptr) {
      if (is_spread || same_constant(current, value)) return current;
      if (current.form.index() == value.form.index() && !is_indexed_) return value;
    }
    if (aggregate == nullptr ||
        !(is_spread || (value.aggregate() != nullptr && same_layout(*aggregate, *value.aggregate())))) {
      refuse(path, type_name(current), type_name(usable(context_, value)), help("a `var` keeps its type"));
    }
    Values children;
    for (std::size_t k = 0; k < aggregate->children.size(); ++k) {
      children.push_back(write(aggregate->children[k], selection,
                               is_spread ? value : value.aggregate()->children[k],
                               path + aggregate->selector(k)));
    }
    return aggregate->with_children(std::move(children));
  }

  /// An accumulator only stands in until its loop is elaborated again, with the new type.
  Value made_complex(const Numeric& real) {
    if (!is_accumulator()) return as_complex(context_, real);
    const Numeric part{ir::make_accumulator({ElementType::f64, real.shape()}), Typing::untyped};
    return make_complex(part, part);
  }

  Value write_tensor(const Numeric& current, const Selection& selection, const Numeric& value,
                     const std::string& path) {
    const ir::Sizes shape = selection.result_shape(current.value);
    const std::string has = type_name(current.element()) + shape_text(shape);
    if (is_indexed_ || is_accumulator() ? !broadcasts_to(value.shape(), shape) : value.shape() != shape) {
      const bool could_fill = broadcasts_to(value.shape(), shape);
      refuse(path, has, type_name(value),
             help(could_fill    ? fmt::format("to fill it, write `{}{}[...] = …`", target_, path)
                  : is_indexed_ ? ""
                                : "a `var` keeps its shape; `let` may shadow a name with any type"));
    }
    const std::array operands{current, value};
    const std::optional<Element> element =
        is_accumulator() ? operand_element(context_, ir::Primitive::add, operands, spelling(*op_))
                         : common_element(operands);
    if (!element) {
      const bool has_fraction = is_float(current.value.element()) && !current.is_typed();
      refuse(path, has, type_name(value),
             has_fraction ? help("an untyped float never becomes an integer: start the `var` at an integer")
                          : help(fmt::format("types never convert silently: cast it with `{}(x)`",
                                             name_of(current.value.element()))));
    }
    // What was read from the variable before now ends as this type too.
    meet(context_, current, *element);
    if (current.met && element->is_typed()) *current.met = element->type;
    if (current.met && !element->is_typed() && element->type != current.value.element()) current.met->reset();
    Numeric result{{}, element->typing, element->is_typed() ? nullptr : current.met};
    const ir::Value elements = convert(context_, value, *element).value;
    if (is_accumulator()) {
      // If the type changes, the loop is elaborated again.
      result.value = current.value.element() == element->type
                         ? current.value
                         : ir::make_accumulator({element->type, current.shape()});
      add(result.value, selection, elements);
    } else {
      result.value = is_indexed_ ? write_selection(context_, convert(context_, current, *element).value,
                                                   selection, elements)
                                 : elements;
    }
    return result;
  }

  void add(const ir::Value& accumulator, const Selection& selection, const ir::Value& elements) {
    ir::Builder& builder = context_.builder;
    const ir::Values indices = ir::make_indices(selection.result_shape(accumulator));
    builder.open(indices);
    ir::Value scalar = read_broadcast(builder, elements, ir::as_sizes(indices));
    if (op_ == Operator::subtract) scalar = builder.apply(ir::Primitive::negate, {scalar});
    builder.add_to(accumulator, selection.locate(builder, ir::as_sizes(indices)), scalar);
    builder.accumulate({}, builder.close());
  }

  Context& context_;
  std::size_t variable_;
  std::optional<Operator> op_;
  std::string target_;
  bool is_indexed_ = false;
};

void assign_to(Context& context, const syntax::Node& target, std::optional<Operator> op, const Value& value) {
  if (const auto* tuple = target->as<syntax::Tuple>()) {
    const bool is_spread = op && is_scalar(value);
    const Values parts =
        is_spread ? Values(tuple->items.size(), value) : unpack(context, value, tuple->items.size());
    for (std::size_t k = 0; k < parts.size(); ++k) assign_to(context, tuple->items[k], op, parts[k]);
    return;
  }
  std::vector<const syntax::Syntax*> steps;
  const syntax::Syntax* root = target.get();
  while (root->as<syntax::Member>() != nullptr || root->as<syntax::Index>() != nullptr) {
    steps.push_back(root);
    root = (root->as<syntax::Member>() != nullptr ? root->as<syntax::Member>()->base
                                                  : root->as<syntax::Index>()->base)
               .get();
  }
  std::ranges::reverse(steps);
  const auto* name = root->as<syntax::Name>();
  if (name == nullptr) {
    context.fail_at(
        target->location, "only a variable, or a part of one, can be assigned",
        help(root->as<syntax::Call>() != nullptr ? "an element is `x[i]`, and a function is `def f(x) { … }`"
                                                 : ""));
  }
  if (name->text == "_" && steps.empty()) return;

  const std::size_t position = assignable_variable(context, name->text);
  const Value current = (*context.frame)[position].value;
  Value changed = Update(context, position, op, target).follow(current, {}, steps, value);
  if ((*context.frame)[position].is_accumulator) {
    (*context.frame)[position].value = std::move(changed);
  } else {
    context.suggest_name(changed, name->text);
    context.frame->assign(position, std::move(changed));
  }
}

}  // namespace

void assign(Context& context, const syntax::Assignment& assignment) {
  assign_to(context, assignment.target, assignment.op, evaluate(context, assignment.value));
}

}  // namespace tdl::frontend
