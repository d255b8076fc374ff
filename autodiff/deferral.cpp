#include "autodiff/deferral.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"

namespace tdl::autodiff {
namespace {

using namespace ir;

/// Whether the operation's adjoint needs none of the dependents: it only moves, adds or scales them.
bool is_indifferent(const Op& op, const Dependents& dependents, const Activity& activity) {
  if (!dependents.include(*op)) return true;
  if (!op->is_pure() || dependents.include(op->sizes)) return false;
  if (!activity.touches(op)) return !contains({.operations = {op}}, Kind::while_loop);
  const auto is_fixed = [&](const Value& value) {
    return !activity.is_active(value) && !dependents.include(value);
  };
  switch (op->kind) {
    case Kind::read:
    case Kind::stack:
    case Kind::reshape: return true;
    case Kind::primitive:
      switch (op->primitive()) {
        case Primitive::add:
        case Primitive::subtract:
        case Primitive::negate:
        case Primitive::cast: return true;
        case Primitive::multiply: return std::ranges::any_of(op->operands, is_fixed);
        case Primitive::divide: return is_fixed(op->operands[1]);
        case Primitive::select: return is_fixed(op->operands[0]);
        default: return false;
      }
    case Kind::reduce:
    case Kind::map:
      return (op->kind == Kind::map || op->reducer() == Reducer::sum) &&
             !dependents.include(extents_of(op->body())) &&
             std::ranges::all_of(op->body().operations, [&](const Op& inner) {
               return is_indifferent(inner, dependents, activity);
             });
    default: return false;
  }
}

bool is_worth_deferring(const Operation& op) {
  const bool is_sum = op.kind == Kind::reduce && op.reducer() == Reducer::sum;
  if ((!is_sum && op.kind != Kind::map) || op.types.size() != 1) return false;
  const Value& term = op.body().results[0];
  // The adjoint of a lone inner sum does not need that sum.
  const auto is_needed_again = [&](const Op& inner) {
    return (is_nest(*inner) || is_loop(*inner)) && (inner != term.op() || is_loop(*inner));
  };
  return term.is_scalar() && is_float(term.element()) &&
         std::ranges::any_of(op.body().operations, is_needed_again);
}

}  // namespace

std::unordered_set<const Operation*> deferrable_nests(const Region& region, const Activity& activity) {
  std::unordered_set<const Operation*> nests;
  for (auto nest = region.operations.rbegin(); nest != region.operations.rend(); ++nest) {
    if ((*nest)->has_effect) break;  // an error must not fall behind it
    if (!is_worth_deferring(**nest) || !activity.touches(*nest)) continue;
    const Dependents dependents(region, {Value(*nest)});
    const auto can_wait = [&](const Op& later) {
      const auto is_shaped_by_it = [&](const Type& type) { return dependents.include(type.shape); };
      return is_indifferent(later, dependents, activity) &&
             std::ranges::none_of(later->types, is_shaped_by_it) &&
             !(nests.contains(later.get()) && dependents.include(*later));
    };
    if (std::all_of(region.operations.rbegin(), nest, can_wait)) nests.insert(nest->get());
  }
  return nests;
}

}  // namespace tdl::autodiff
