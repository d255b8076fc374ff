#include "frontend/elaborate/trees.h"

#include <algorithm>
#include <cstring>

#include "base/complex.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

Values children_at(std::span<const Value> values, std::size_t position, bool keeps_complex = false) {
  Values children;
  for (const Value& value : values) {
    const bool has_children = value.aggregate() != nullptr && !(keeps_complex && is_complex(value));
    children.push_back(has_children ? value.aggregate()->children[position] : value);
  }
  return children;
}

Value with_array_rank(const Value& value, std::size_t least) {
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr || aggregate->array_rank >= least) return value;
  Aggregate raised = aggregate->with_children({});
  raised.array_rank = least;
  for (const Value& child : aggregate->children) raised.children.push_back(with_array_rank(child, least));
  return raised;
}

/// `model` with new children. It stays an array only if they keep its axes.
Value reassemble(const Aggregate& model, Values children) {
  Aggregate result = model.with_children(std::move(children));
  result.array_rank = 0;
  const Value plain = result;
  const ir::Sizes axes = array_shape(model);
  if (axes.empty()) return plain;
  const bool keeps_axes = std::ranges::all_of(leaves_of(plain), [&](const Numeric& leaf) {
    return leaf.shape().size() >= axes.size() && std::equal(axes.begin(), axes.end(), leaf.shape().begin());
  });
  return keeps_axes ? with_array_rank(plain, axes.size()) : plain;
}

Value zip(Context& context, std::span<const Value> operands, std::string_view name, bool is_inside,
          const std::function<Value(std::span<const Numeric>)>& operation,
          const ComplexOperation& on_complex) {
  const auto is_whole = [&](const Value& value) { return on_complex && is_complex(value); };
  const auto is_spread = [&](const Value& value) {
    return is_scalar(value) || (is_whole(value) && real_part(value)->value.is_scalar());
  };
  const Value* model = nullptr;
  std::vector<Numeric> leaves;
  for (const Value& operand : operands) {
    if (usable(context, operand).numeric() != nullptr) leaves.push_back(*operand.numeric());
    if (operand.aggregate() != nullptr && !is_whole(operand) &&
        (!model || operand.aggregate()->array_rank > model->aggregate()->array_rank)) {
      model = &operand;
    }
  }
  if (leaves.size() == operands.size()) return operation(leaves);
  if (on_complex && std::ranges::all_of(operands, real_part)) return on_complex(operands);

  if (model == nullptr) {
    // What is not a number, such as an absent bias, passes through a tree unchanged.
    const Value& other = *std::ranges::find(operands, nullptr, real_part);
    const auto agrees = [&](const Value& value) { return is_spread(value) || same_constant(value, other); };
    if (is_inside && std::ranges::all_of(operands, agrees)) return other;
    context.fail(fmt::format("`{}` needs numbers, but was given {}", name, type_name(other)),
                 help(other.as<Text>() != nullptr
                          ? "`print` takes several arguments, and a path may be a tuple to join"
                      : other.is_function() ? "call the function: `f(x)`"
                                            : ""));
  }
  for (const Value& operand : operands) {
    if (is_spread(operand) || (operand.aggregate() && same_layout(*operand.aggregate(), *model->aggregate())))
      continue;
    const bool both_tuples = operand.tuple() != nullptr && model->tuple() != nullptr;
    context.fail(fmt::format("`{}` works leaf by leaf, but {} and {} have different structures", name,
                             type_name(*model), type_name(operand)),
                 help(both_tuples ? "tuples are joined by spreading: `(*a, *b)`"
                                  : "only a scalar is applied to every leaf"));
  }
  Values children;
  for (std::size_t k = 0; k < model->aggregate()->children.size(); ++k) {
    children.push_back(
        zip(context, children_at(operands, k, bool(on_complex)), name, true, operation, on_complex));
  }
  return reassemble(*model->aggregate(), std::move(children));
}

void unify_at(Context& context, std::span<const Value> values, const std::string& path,
              const Mismatch& mismatch, std::vector<Element>& elements) {
  const Value& first = values.front();
  std::vector<Numeric> leaves;
  for (const Value& other : values) {
    if (other.as<Unusable>() != nullptr && other.as<Unusable>()->reason.empty()) throw AlreadyReported{};
    bool agrees = first.form.index() == other.form.index();
    if (agrees && first.numeric() != nullptr) {
      leaves.push_back(*other.numeric());
      agrees = first.numeric()->shape() == other.numeric()->shape();
    } else if (agrees && first.aggregate() != nullptr) {
      agrees = same_layout(*first.aggregate(), *other.aggregate());
    } else if (agrees && !same_constant(first, other)) {
      context.fail(mismatch(path, spell(first), other.is_function() ? "another function" : spell(other)),
                   help("strings, types and functions are compile-time values, and cannot vary at run time"));
    }
    if (!agrees) context.fail(mismatch(path, type_name(first), type_name(other)));
  }
  if (const Aggregate* aggregate = first.aggregate()) {
    for (std::size_t k = 0; k < aggregate->children.size(); ++k) {
      unify_at(context, children_at(values, k), path + aggregate->selector(k), mismatch, elements);
    }
  }
  if (leaves.empty()) return;
  if (const auto element = common_element(leaves)) return elements.push_back(*element);
  Numeric leading = leaves.front();
  for (const Numeric& leaf : leaves) {
    const auto joined = common_element(std::array{leading, leaf});
    if (!joined)
      context.fail(mismatch(path, type_name(leading), type_name(leaf)),
                   cast_advice(leading.element(), leaf.element()));
    if (*joined != leading.element()) leading = leaf;
  }
  context.fail(mismatch(path, type_name(leading), "an integer"));
}

ir::Value stack_tensors(Context& context, const ir::Values& elements) {
  const ir::Type& type = elements.front().type();
  context.check_rank(type.rank() + 1);
  const auto is_data = [](const ir::Value& value) {
    return value.constant() || value.op()->kind == ir::Kind::data;
  };
  if (!std::ranges::all_of(elements, is_data)) return context.builder.stack(elements);
  std::vector<std::int64_t> shape{std::ssize(elements)};
  for (const ir::Size& size : type.shape) shape.push_back(*size.constant());
  const Tensor whole = Tensor::allocate(type.element, shape);
  for (std::size_t k = 0; k < elements.size() && whole.count() > 0; ++k) {
    const Tensor part = *data_of(elements[k]);
    std::memcpy(whole.data.get() + k * part.bytes(), part.data.get(), part.bytes());
  }
  return make_data(whole);
}

Structure structure_inside(const Value& value, std::size_t outer_rank, ir::Values& leaves) {
  using Kind = Structure::Kind;
  if (const Numeric* leaf = value.numeric()) {
    leaves.push_back(leaf->value);
    return {};
  }
  if (is_interleaved(value)) {
    leaves.push_back(ir_leaves(value).front());
    return complex_leaf();
  }
  if (const auto* text = value.as<Text>()) return {Kind::text, text->text};
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr) return {Kind::symbol, spell(value)};
  Structure structure{aggregate->is_tuple ? Kind::tuple : Kind::record, aggregate->name, aggregate->fields};
  structure.array_rank = aggregate->array_rank - std::min(outer_rank, aggregate->array_rank);
  for (const Value& child : aggregate->children) {
    structure.children.push_back(structure_inside(child, aggregate->array_rank, leaves));
  }
  return structure;
}

}  // namespace

bool same_layout(const Aggregate& left, const Aggregate& right) {
  return left.is_tuple == right.is_tuple && left.children.size() == right.children.size() &&
         left.fields == right.fields && (left.name == right.name || left.name.empty() || right.name.empty());
}

Value usable(const Context& context, const Value& value) {
  const auto* unusable = value.as<Unusable>();
  if (unusable != nullptr && unusable->reason.empty()) throw AlreadyReported{};
  if (unusable != nullptr) context.fail(unusable->reason);
  return value;
}

Value zip_leaves(Context& context, std::span<const Value> operands, std::string_view name,
                 const std::function<Value(std::span<const Numeric>)>& operation,
                 const ComplexOperation& on_complex) {
  return zip(context, operands, name, false, operation, on_complex);
}

std::vector<Element> unify(Context& context, std::span<const Value> values, const Mismatch& mismatch) {
  std::vector<Element> elements;
  unify_at(context, values, "", mismatch, elements);
  return elements;
}

Value convert_leaves(Context& context, const Value& value, std::span<const Element> elements) {
  std::size_t next = 0;
  return map_leaves(value, [&](const Numeric& leaf) { return convert(context, leaf, elements[next++]); });
}

std::string in_part(const std::string& path) { return path.empty() ? "" : fmt::format(" in `{}`", path); }

Value stack(Context& context, Values items) {
  if (items.empty()) return Numeric{make_data(Tensor::allocate(ElementType::f64, {0})), Typing::adaptable};
  if (items.front().numeric() == nullptr && items.front().aggregate() == nullptr) {
    context.fail(fmt::format("an array holds numbers, tuples or structs, not {}", type_name(items.front())),
                 help("a tuple holds anything: `(a, b)`"));
  }
  promote_together(context, items);
  const std::vector<Element> elements =
      unify(context, items, [](const auto& path, const auto& first, const auto& other) {
        return fmt::format("an array's elements have one type, but these are {} and {}{}", first, other,
                           in_part(path));
      });
  std::vector<ir::Values> columns(elements.size());
  Value model;
  for (const Value& item : items) {
    model = convert_leaves(context, item, elements);
    const ir::Values leaves = ir_leaves(model);
    for (std::size_t k = 0; k < leaves.size(); ++k) columns[k].push_back(leaves[k]);
  }
  ir::Values stacked;
  for (const ir::Values& column : columns) stacked.push_back(stack_tensors(context, column));
  return with_leaves(model, stacked, 1);
}

Structure structure_of(const Value& value, ir::Values& leaves) { return structure_inside(value, 0, leaves); }

}  // namespace tdl::frontend
