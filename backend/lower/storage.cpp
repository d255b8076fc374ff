#include "backend/lower/storage.h"

#include <algorithm>

#include "backend/plan/nests.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// Calls `visit` with each operation that names a matching value as an operand, and with null for a yield.
void for_each_use(const Region& region, const std::function<bool(const Value&)>& matches,
                  const std::function<void(const Operation*)>& visit) {
  for (const Op& op : region.operations) {
    if (std::ranges::none_of(op->free_values, matches)) continue;
    if (std::ranges::any_of(op->operands, matches)) visit(op.get());
    for (const Region& inner : op->regions) {
      if (std::ranges::any_of(inner.results, matches)) visit(nullptr);
      for_each_use(inner, matches, visit);
    }
  }
}

/// Whether each trip of `loop` only replaces one row of its carried tensor `position`, and together all rows
/// but the last `spared`.
bool writes_every_row(const Operation& loop, std::size_t position, std::int64_t spared) {
  const Region& body = loop.body();
  const Value& carried = body.parameters[position + 1];
  const Operation& update = *body.results[position].op();
  if (update.kind != Kind::update || update.operands[0] != carried) return false;
  const auto uses_either = [&](const Op& op) {
    return op->uses(carried) || op->uses(body.results[position]);
  };
  if (std::ranges::count_if(body.operations, uses_either) != 1) return false;
  const Size trip(body.parameters[0]);
  const Size& trips = extent_of(body.parameters[0]);
  const Sizes& shape = carried.type().shape;
  const std::vector<Slice> where = slices(update);
  return (shape[0] == trips + spared || shape[0] == maximum(trips, 0) + spared) && !where[0].step &&
         (where[0].start == trip || where[0].start == trips - 1 - trip) &&
         update.operands[1].type().shape == Sizes(shape.begin() + 1, shape.end());
}

/// Whether the only use of a tensor replaces its last row.
bool gets_last_row(const Region& region, const Value& tensor) {
  const auto uses_it = [&](const Op& op) { return op->uses(tensor); };
  if (std::ranges::count_if(region.operations, uses_it) != 1 ||
      std::ranges::count(region.results, tensor) > 0)
    return false;
  const Operation& update = **std::ranges::find_if(region.operations, uses_it);
  const Sizes& shape = tensor.type().shape;
  return update.kind == Kind::update && update.operands[0] == tensor && !slices(update)[0].step &&
         update.sizes[0] == shape[0] - 1 &&
         update.operands[1].type().shape == Sizes(shape.begin() + 1, shape.end());
}

}  // namespace

Value Origins::predecessor(const Value& tensor) {
  const Operation& operation = *tensor.op();
  if (operation.kind == Kind::reshape || operation.kind == Kind::barrier) return operation.operands[0];
  if (!consumed_operands(operation).empty()) return operation.operands[tensor.position()];
  if (operation.kind != Kind::if_else) return {};
  // An `if` keeps the memory of an outer tensor that a branch yields, unless an earlier result took it.
  for (const Region& branch : operation.regions) {
    Value source = branch.results[tensor.position()];
    while (source && !operation.uses(source)) source = predecessor(source);
    // A reshape in one branch is checked only there, so the other branch may yield more elements.
    bool is_free = source && product(source.type().shape) == product(tensor.type().shape);
    for (std::size_t earlier = 0; is_free && earlier < tensor.position(); ++earlier) {
      is_free = operation.types[earlier].shape.empty() || of(Value(tensor.op(), earlier)) != of(source);
    }
    if (is_free) return source;
  }
  return {};
}

Value Origins::of(const Value& tensor) {
  if (const auto known = origins_.find(tensor); known != origins_.end()) return known->second;
  const Value earlier = predecessor(tensor);
  return origins_.emplace(tensor, earlier ? of(earlier) : tensor).first->second;
}

Lifetimes::Lifetimes(const Region& region, const std::vector<Step>& steps, Origins& origins)
    : region_(region), steps_(steps), origins_(origins) {
  const auto note_use = [&](const Value& value, std::size_t step) {
    last_use_[value.is_scalar() ? value : origins.of(value)] = step;
  };
  for (std::size_t step = 0; step < steps.size(); ++step) {
    for (const Op& op : steps[step].operations) {
      step_of_[op.get()] = step;
      for (const Value& value : op->free_values) note_use(value, step);
    }
  }
  for (const Value& result : region.results) {
    for_each_value(result, [&](const Value& value) { note_use(value, steps.size()); });
  }
}

std::optional<std::size_t> Lifetimes::step_of(const Value& value) const {
  const auto found = step_of_.find(value.op().get());
  return found == step_of_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> Lifetimes::last_use(const Value& value) const {
  const auto found = last_use_.find(value.is_scalar() ? value : origins_.of(value));
  return found == last_use_.end() ? std::nullopt : std::optional(found->second);
}

bool Lifetimes::may_overwrite(const Value& origin, const Value& occupant) const {
  const std::size_t step = *step_of(origin);
  const auto last = last_use(occupant);
  if (!last || *last != step) return !last || *last < step;

  // The step that overwrites it may still read each element, just before writing that element.
  const Op& producer = origin.op();
  const auto lives_there = [&](const Value& value) {
    return !value.is_scalar() && origins_.of(value) == origins_.of(occupant);
  };
  for (const Op& op : steps_[step].operations) {
    if (op != producer && std::ranges::any_of(op->free_values, lives_there)) return false;
  }
  if (producer->kind == Kind::copy) return true;
  if (producer->kind != Kind::map) return false;
  const Region& body = producer->body();
  if (!is_flat(body) || !body.results[origin.position()].is_scalar()) return false;
  if (steps_[step].root &&
      std::ranges::find(steps_[step].root->members, producer, &Root::Member::op)->crosses)
    return false;
  bool elementwise = true;
  for_each_use(body, lives_there, [&](const Operation* use) {
    elementwise = elementwise && use != nullptr && use->kind == Kind::read &&
                  use->sizes == as_sizes(body.parameters) && use->operands[0].type() == origin.type();
  });
  return elementwise;
}

bool Lifetimes::is_overwritten(const Value& tensor) const {
  if (std::ranges::count(region_.results, tensor) > 0) return false;
  return std::ranges::all_of(region_.operations, [&](const Op& op) {
    if (!op->uses(tensor)) return true;
    if (op->kind == Kind::copy) return is_overwritten(Value(op));
    const auto operand = std::ranges::find(op->operands, tensor);
    if (op->kind != Kind::for_loop || operand == op->operands.end()) return false;
    const Value result(op, operand - op->operands.begin());
    return writes_every_row(*op, result.position(), gets_last_row(region_, result) ? 1 : 0);
  });
}

bool Lifetimes::may_fill_early(const Op& update) const {
  const Value& tensor = update->operands[0];
  const Value& elements = update->operands[1];
  if (elements.op()->kind != Kind::map || !step_of(elements) || step_of(tensor)) return false;
  const auto is_known_at_start = [&](const Value& value) { return value == elements || !step_of(value); };
  const auto touches_tensor = [&](const Op& op) {
    return std::ranges::any_of(op->free_values, [&](const Value& value) {
      return !value.is_scalar() && origins_.of(value) == origins_.of(tensor);
    });
  };
  bool only_read = true;
  for_each_use(
      region_, [&](const Value& value) { return value == elements; },
      [&](const Operation* use) {
        only_read &= use == update.get() || (use != nullptr && use->kind == Kind::read);
      });
  // A check before the update may be what keeps the slice inside the tensor.
  const auto may_fail = [](const Op& op) { return op->kind == Kind::check; };
  const bool has_known_shape = std::ranges::all_of(elements.type().shape, [&](const Size& size) {
    return all_values(size, [&](const Value& value) { return !step_of(value); });
  });
  return only_read && has_known_shape && std::ranges::all_of(update->free_values, is_known_at_start) &&
         std::ranges::count_if(region_.operations, touches_tensor) == 1 &&
         std::ranges::none_of(region_.operations, may_fail);
}

bool Lifetimes::is_only_copied(const Value& tensor) const {
  return std::ranges::count(region_.results, tensor) == 0 &&
         std::ranges::all_of(region_.operations,
                             [&](const Op& op) { return op->kind == Kind::copy || !op->uses(tensor); });
}

bool Lifetimes::is_only_read(const Value& tensor) const {
  bool only_read = true;
  for_each_use(
      region_, [&](const Value& value) { return value == tensor; },
      [&](const Operation* use) { only_read = only_read && use != nullptr && use->kind == Kind::read; });
  return only_read;
}

}  // namespace tdl::schedule
