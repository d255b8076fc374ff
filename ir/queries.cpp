#include "ir/queries.h"

#include <algorithm>

#include "ir/division.h"
#include "ir/prover.h"

namespace tdl::ir {

bool is_nest(const Operation& operation) {
  const Kind kind = operation.kind;
  return (kind == Kind::map || kind == Kind::reduce || kind == Kind::accumulate) &&
         !indices_of(operation.body()).empty();
}

bool is_loop(const Operation& operation) {
  return operation.kind == Kind::for_loop || operation.kind == Kind::while_loop;
}

bool is_fill(const Operation& operation) { return operation.kind == Kind::map && operation.weight == 1; }

Value carried_parameter(const Region& region, std::size_t position) {
  return region.parameters[indices_of(region).size() + position];
}

bool any_value(const Size& size, const std::function<bool(const Value&)>& test) {
  bool found = false;
  size.for_each_value([&](const Value& value) { found = found || test(value); });
  return found;
}

bool all_values(const Size& size, const std::function<bool(const Value&)>& test) {
  return !any_value(size, [&](const Value& value) { return !test(value); });
}

std::int64_t constant_step(const Size& size, const Value& index) {
  return size.coefficient_of(index).value_or(0).constant().value_or(0);
}

bool proves_inside(const Sizes& index, const Sizes& shape) {
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (may_divide_by_zero(index[axis]) || !proves_non_negative(index[axis]) ||
        !proves_non_negative(shape[axis] - 1 - index[axis]))
      return false;
  }
  return true;
}

bool is_size_variable(const Value& value) { return value.op()->kind == Kind::size_variable; }

std::vector<Values> parameter_leaves(const Function& function) {
  auto next = std::ranges::find_if_not(function.body.parameters, is_size_variable);
  std::vector<Values> leaves;
  for (const Parameter& parameter : function.parameters) {
    const auto first = next;
    leaves.emplace_back(first, next += static_cast<std::ptrdiff_t>(parameter.structure.leaf_count()));
  }
  return leaves;
}

std::vector<Type> types_of(std::span<const Value> values) {
  std::vector<Type> types;
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

}  // namespace tdl::ir
