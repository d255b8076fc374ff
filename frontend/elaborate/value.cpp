#include "frontend/elaborate/value.h"

#include <fmt/core.h>

#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/limits.h"

namespace tdl::frontend {
namespace {

/// As a program would spell a column's name: `#Sepal.Length` is `sepal_length`.
std::string folded(std::string_view name) {
  std::string result(name.substr(name.starts_with('#') ? 1 : 0));
  for (char& byte : result) {
    if (byte >= 'A' && byte <= 'Z') byte += 'a' - 'A';
    if (byte == ' ' || byte == '.' || byte == '-') byte = '_';
  }
  return result;
}

void collect_leaves(const Value& value, std::vector<Numeric>& leaves) {
  if (const Numeric* leaf = value.numeric()) leaves.push_back(*leaf);
  if (const Aggregate* aggregate = value.aggregate()) {
    for (const Value& child : aggregate->children) collect_leaves(child, leaves);
  }
}

Value rebuild(const Value& value, const std::function<Value(const Numeric&)>& transform,
              std::ptrdiff_t extra_axes) {
  if (const Numeric* leaf = value.numeric()) return transform(*leaf);
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr) return value;
  Values children;
  for (const Value& child : aggregate->children) children.push_back(rebuild(child, transform, extra_axes));
  Aggregate result = aggregate->with_children(std::move(children));
  result.array_rank =
      static_cast<std::size_t>(std::max<std::ptrdiff_t>(std::ptrdiff_t(result.array_rank) + extra_axes, 0));
  return result;
}

const Numeric* first_leaf(const Aggregate& aggregate) {
  for (const Value& child : aggregate.children) {
    const Numeric* leaf = child.aggregate() != nullptr ? first_leaf(*child.aggregate()) : child.numeric();
    if (leaf != nullptr) return leaf;
  }
  return nullptr;
}

/// Whatever was done to its leaves, a complex tensor is an array over all their axes. If they no longer
/// match, it is a plain struct.
void keep_complex(Aggregate& parts) {
  const Numeric* real = parts.children[0].numeric();
  const Numeric* imaginary = parts.children[1].numeric();
  if (real != nullptr && imaginary != nullptr && real->value.type() == imaginary->value.type() &&
      is_float(real->value.element())) {
    parts.array_rank = real->shape().size();
  } else {
    parts.name = "Parts";
  }
}

}  // namespace

Value::Value(Aggregate aggregate) {
  aggregate.depth = 1;
  aggregate.weight = 0;
  for (const Value& child : aggregate.children) {
    const Aggregate* nested = child.aggregate();
    aggregate.depth = std::max(aggregate.depth, nested != nullptr ? nested->depth + 1 : 1);
    aggregate.weight += nested != nullptr ? std::max<std::size_t>(nested->weight, 1) : 1;
  }
  if (aggregate.depth > limits::nesting) {
    throw Error(fmt::format("tuples and structs nest deeper than the limit of {}", limits::nesting));
  }
  if (aggregate.weight > limits::unrolling) {
    throw Error(fmt::format("this value has more than the limit of {} parts", limits::unrolling));
  }
  if (aggregate.name == complex_name) keep_complex(aggregate);
  if (aggregate.array_rank > 0 && first_leaf(aggregate) == nullptr) aggregate.array_rank = 0;
  form = std::make_shared<const Aggregate>(std::move(aggregate));
}

const Aggregate* Value::aggregate() const {
  const auto* pointer = as<std::shared_ptr<const Aggregate>>();
  return pointer != nullptr ? pointer->get() : nullptr;
}

const Values* Value::tuple() const {
  const Aggregate* found = aggregate();
  return found != nullptr && found->is_tuple && found->array_rank == 0 ? &found->children : nullptr;
}

bool Value::is_unit() const { return tuple() != nullptr && tuple()->empty(); }

bool Value::is_function() const {
  return as<Builtin>() != nullptr || (as<Definition>() != nullptr && as<Definition>()->function() != nullptr);
}

std::optional<std::size_t> Aggregate::find(std::string_view field) const {
  for (std::size_t k = 0; k < children.size(); ++k) {
    if (is_tuple ? std::to_string(k) == field : fields[k] == field) return k;
  }
  const auto is_alike = [wanted = folded(field)](const std::string& other) {
    return folded(other) == wanted;
  };
  if (!is_stored || !name.empty() || std::ranges::count_if(fields, is_alike) != 1) return std::nullopt;
  return std::ranges::find_if(fields, is_alike) - fields.begin();
}

std::string Aggregate::selector(std::size_t position) const {
  return is_tuple ? fmt::format("[{}]", position) : "." + fields[position];
}

Aggregate Aggregate::with_children(Values others) const {
  return {std::move(others), is_tuple, name, fields, definition, array_rank, is_stored};
}

Value make_tuple(Values items) { return Aggregate{std::move(items)}; }

Numeric untyped(Scalar constant) { return {ir::Value(constant), Typing::untyped}; }

Numeric untyped(const ir::Size& size) { return {size.value(), Typing::untyped}; }

Value truth(bool holds) { return untyped(Scalar::from_bool(holds)); }

Value tuple_of_sizes(const ir::Sizes& sizes) {
  Values items;
  for (const ir::Size& size : sizes) items.emplace_back(untyped(size));
  return make_tuple(std::move(items));
}

bool is_scalar(const Value& value) {
  return value.numeric() != nullptr && value.numeric()->value.is_scalar();
}

std::optional<std::int64_t> constant_integer(const Value& value) {
  const Numeric* number = value.numeric();
  if (number == nullptr || !number->value.constant() || !is_integer(number->value.element()))
    return std::nullopt;
  return number->value.constant()->as_integer();
}

std::vector<Numeric> leaves_of(const Value& value) {
  std::vector<Numeric> leaves;
  collect_leaves(value, leaves);
  return leaves;
}

ir::Values ir_leaves(const Value& value) {
  ir::Values values;
  for (const Numeric& leaf : leaves_of(value)) values.push_back(leaf.value);
  return values;
}

ir::Values joined(ir::Values first, const ir::Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value map_leaves(const Value& value, const std::function<Value(const Numeric&)>& transform) {
  return rebuild(value, transform, 0);
}

Value with_leaves(const Value& value, const ir::Values& leaves, std::ptrdiff_t extra_axes) {
  std::size_t next = 0;
  return rebuild(value, [&](const Numeric& leaf) { return leaf.with(leaves.at(next++)); }, extra_axes);
}

ir::Sizes array_shape(const Aggregate& array) {
  if (array.array_rank == 0) return {};
  const ir::Sizes& shape = first_leaf(array)->shape();
  return {shape.begin(), shape.begin() + std::ptrdiff_t(array.array_rank)};
}

bool same_constant(const Value& left, const Value& right) {
  if (left.form.index() != right.form.index()) return false;
  if (const auto* text = left.as<Text>()) return text->text == right.as<Text>()->text;
  if (const auto* element = left.as<Element>()) return *element == *right.as<Element>();
  if (const auto* definition = left.as<Definition>()) return *definition == *right.as<Definition>();
  if (const auto* builtin = left.as<Builtin>()) return *builtin == *right.as<Builtin>();
  if (const auto* module = left.as<const Module*>()) return *module == *right.as<const Module*>();
  return left.as<None>() != nullptr || left.as<Unusable>() != nullptr;
}

}  // namespace tdl::frontend
