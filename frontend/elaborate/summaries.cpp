#include "frontend/elaborate/summaries.h"

#include <algorithm>

#include "frontend/elaborate/trees.h"

namespace tdl::frontend {
namespace {

/// Whether its type says all about it that checking can use. An integer scalar may be a size.
bool is_opaque(const Value& value) {
  if (const Aggregate* aggregate = value.aggregate()) {
    return !aggregate->is_stored && std::ranges::all_of(aggregate->children, is_opaque);
  }
  const Numeric* tensor = value.numeric();
  if (tensor == nullptr || tensor->typing != Typing::typed) return false;
  if (tensor->value.is_scalar() && is_integer(tensor->value.element())) return false;
  bool has_only_variables = true;
  for (const ir::Size& size : tensor->shape()) {
    size.for_each_value(
        [&](const ir::Value& part) { has_only_variables &= part.op()->kind == ir::Kind::size_variable; });
  }
  return has_only_variables;
}

bool same_type(const Value& left, const Value& right) {
  if (left.numeric() != nullptr && right.numeric() != nullptr)
    return left.numeric()->value.type() == right.numeric()->value.type();
  const Aggregate* first = left.aggregate();
  const Aggregate* second = right.aggregate();
  return first != nullptr && second != nullptr && same_layout(*first, *second) &&
         first->array_rank == second->array_rank &&
         std::ranges::equal(first->children, second->children, same_type);
}

}  // namespace

ir::Value Summaries::size_variable(const std::string& name) {
  ir::Value& variable = size_variables_[name];
  if (!variable) variable = ir::make_size_variable(name);
  return variable;
}

std::optional<Value> Summaries::find(const Definition& callee, const Values& arguments,
                                     bool is_certain) const {
  auto [entry, end] = summaries_.equal_range(callee.node);
  if (entry == end || !std::ranges::all_of(arguments, is_opaque)) return std::nullopt;
  const Value given = make_tuple(arguments);
  for (; entry != end; ++entry) {
    const Summary& summary = entry->second;
    if ((is_certain && !summary.is_certain) || !same_type(summary.arguments, given)) continue;
    return map_leaves(summary.result,
                      [](const Numeric& leaf) { return Numeric{ir::make_parameter(leaf.value.type())}; });
  }
  return std::nullopt;
}

void Summaries::add(const Definition& callee, const Values& arguments, bool is_certain, const Value& result) {
  if (callee.captures || !std::ranges::all_of(arguments, is_opaque) || !is_opaque(result)) return;
  summaries_.emplace(callee.node, Summary{make_tuple(arguments), result, is_certain});
}

}  // namespace tdl::frontend
