#include "backend/plan/nests.h"

#include <algorithm>
#include <unordered_map>

#include "ir/analysis.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;

bool is_stack_of_scalars(const Value& value, const Region& body) {
  if (value.is_scalar()) return true;
  return value.op()->kind == Kind::stack && std::ranges::count(body.operations, value.op()) > 0 &&
         std::ranges::all_of(value.op()->operands,
                             [&](const Value& inner) { return is_stack_of_scalars(inner, body); });
}

}  // namespace

bool is_flat(const Region& body) {
  const auto is_local_stack = [&](const Value& value) {
    return value.op()->kind == Kind::stack && std::ranges::count(body.operations, value.op()) > 0;
  };
  return std::ranges::all_of(body.results,
                             [&](const Value& result) { return is_stack_of_scalars(result, body); }) &&
         std::ranges::all_of(body.operations, [&](const Op& op) {
           return op->kind == Kind::stack ||
                  (is_scalar_code(*op) && std::ranges::none_of(op->free_values, is_local_stack));
         });
}

Values independent_indices(const Operation& accumulate) {
  const Region& body = accumulate.body();
  std::unordered_map<Value, std::vector<Op>> additions;
  walk(body, [&](const Op& op) {
    if (op->kind != Kind::add_to) return;
    const Value& target = op->operands[0];
    if (accumulate.uses(target) || std::ranges::count(body.parameters, target) > 0)
      additions[target].push_back(op);
  });
  Values independent;
  for (const Value& index : indices_of(body)) {
    const auto names_index = [&](const Size& position) {
      return is_known_outside(position, accumulate, {index}) && constant_step(position, index) != 0;
    };
    const auto is_separated = [&](const auto& entry) {
      const std::vector<Op>& sites = entry.second;
      for (std::size_t axis = 0; axis < sites[0]->sizes.size(); ++axis) {
        const Size& position = sites[0]->sizes[axis];
        if (names_index(position) &&
            std::ranges::all_of(sites, [&](const Op& site) { return site->sizes[axis] == position; })) {
          return true;
        }
      }
      return false;
    };
    if (std::ranges::all_of(additions, is_separated)) independent.push_back(index);
  }
  return independent;
}

std::string describe(const Operation& operation) {
  const Kind kind = operation.kind;
  std::string text = kind == Kind::accumulate                     ? "accumulate"
                     : kind == Kind::reduce                       ? "reduce"
                     : kind == Kind::map                          ? "map"
                     : kind == Kind::copy || kind == Kind::update ? "copy"
                                                                  : "loop";
  if (kind == Kind::if_else) text = "if";
  if (operation.is_layout()) text = "layout";
  if (kind == Kind::map && contains(operation.body(), Kind::reduce)) text += " of reductions";
  if (!operation.names.empty() && !operation.names[0].empty()) text += " " + operation.names[0];
  if (!operation.types.empty()) text += " " + to_string(operation.types[0]);
  const Location& location =
      operation.location.helper_call ? *operation.location.helper_call : operation.location;
  if (!location.file) return text;
  return text + " at " + location.file->path.substr(location.file->path.rfind('/') + 1) + ":" +
         std::to_string(location.line());
}

}  // namespace tdl::schedule
