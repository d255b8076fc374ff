// Small questions that several passes ask.
#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// A `map`, `reduce` or `accumulate` that has indices.
bool is_nest(const Operation& operation);
/// A `for` or a `while`.
bool is_loop(const Operation& operation);
/// A map whose body computes nothing, such as `zeros`.
bool is_fill(const Operation& operation);

/// The parameter of a loop's region for the value that it carries at `position`.
Value carried_parameter(const Region& region, std::size_t position);

/// Whether `test` holds for some value in `size`, or for all.
bool any_value(const Size& size, const std::function<bool(const Value&)>& test);
bool all_values(const Size& size, const std::function<bool(const Value&)>& test);

/// How much `size` grows with each step of `index`, or 0 if that is not a constant.
std::int64_t constant_step(const Size& size, const Value& index);

/// Whether the ranges of the loop indices alone keep `index` inside `shape`.
bool proves_inside(const Sizes& index, const Sizes& shape);

bool is_size_variable(const Value& value);
/// The values of each of the function's parameters.
std::vector<Values> parameter_leaves(const Function& function);

std::vector<Type> types_of(std::span<const Value> values);

template <typename Element>
std::vector<Element> joined(std::vector<Element> first, const std::vector<Element>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tdl::ir
