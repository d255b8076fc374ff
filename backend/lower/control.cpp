// Loops and branches that carry tensors.
#include <algorithm>

#include "backend/lower/scalar_code.h"
#include "backend/lower/tensors.h"
#include "backend/lower/unrolling.h"
#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using ir::Kind;

/// A smaller tensor is copied in no time, and at a fixed address it may live in registers.
constexpr double least_rotated_bytes = 16 << 10;

/// A carried tensor that moves from one buffer to another on each trip, and so is reached through a pointer.
struct Rotated {
  std::size_t position;
  /// The position whose memory it has on the next trip; or none, if its next value is made in a spare buffer.
  std::optional<std::size_t> source;
  Id pointer = no_id;  // a variable
  Id spare = no_id;    // likewise
};

/// `lifetimes` are those of the loop's body. Without them, only tensors that trade places are found.
std::vector<Rotated> find_rotations(const ir::Operation& loop, Origins& origins, const Lifetimes* lifetimes) {
  std::vector<Rotated> rotated;
  const ir::Region& body = loop.body();
  for (std::size_t k = 0; k < loop.types.size(); ++k) {
    if (loop.types[k].shape.empty()) continue;
    const Value origin = origins.of(body.results[k]);
    const Value own = carried_parameter(body, k);
    const auto source = std::ranges::find(body.parameters, origin);
    if (origin == own) continue;
    if (source != body.parameters.end()) {
      rotated.push_back(
          {k, static_cast<std::size_t>(source - body.parameters.begin()) - ir::indices_of(body).size()});
    } else if (lifetimes != nullptr && ir::estimate_bytes(loop.types[k]) >= least_rotated_bytes &&
               lifetimes->step_of(origin) && !lifetimes->may_overwrite(origin, own)) {
      rotated.push_back({k});
    }
  }
  // Memory may be taken only from a tensor that gets other memory itself, and without spares only in whole
  // cycles.
  const auto is_open_end = [&](const Rotated& each) {
    return each.source && std::ranges::count(rotated, *each.source, &Rotated::position) == 0;
  };
  for (auto open = std::ranges::find_if(rotated, is_open_end); open != rotated.end();
       open = std::ranges::find_if(rotated, is_open_end)) {
    rotated.erase(open);
  }
  return rotated;
}

/// The position whose memory nothing has once `first` and those that take from it in turn have moved on.
std::size_t freed_by(const Rotated& first, const std::vector<Rotated>& rotated) {
  const auto taker = std::ranges::find(rotated, std::optional(first.position), &Rotated::source);
  return taker == rotated.end() ? first.position : freed_by(*taker, rotated);
}

}  // namespace

void TensorLowering::lower_unrolled(const Op& op) {
  const PlanText::Entry entry(frame.plans, [&] { return describe(*op) + ": unrolled"; });
  loops::Builder& code = frame.code;
  const Values results = ir::results_of(op);
  std::vector<Id> scalars;
  for (const Value& result : results) {
    scalars.push_back(result.is_scalar() ? code.variable(code.constant(
                                               Scalar::from_integer(result.element(), 0), frame.lanes))
                                         : no_id);
  }
  code.unit([&] {
    PlanText* const plans = std::exchange(frame.plans, nullptr);
    frame.unrolls = true;
    // Only memory that no other code indexes can become registers, so the loop works on copies.
    std::vector<Buffer> homes(results.size());
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (results[k].is_scalar()) continue;
      Buffer& buffer = frame.buffers.at(op->operands[k]);
      homes[k] = std::exchange(buffer, scratch({results[k].element(), buffer.shape}, op->location));
      copy(homes[k], buffer);
    }
    lower_control(op);
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (results[k].is_scalar()) {
        code.set(scalars[k], frame.scalar(results[k]));
      } else {
        copy(std::exchange(frame.buffers.at(results[k]), homes[k]), homes[k]);
        frame.buffers.at(op->operands[k]) = homes[k];
      }
    }
    frame.unrolls = false;
    frame.plans = plans;
  });
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (results[k].is_scalar()) frame.rows[0].scalars[results[k]] = code.get(scalars[k]);
  }
}

void TensorLowering::lower_control(const Op& op) {
  if (!frame.unrolls && is_worth_unrolling(frame, *op)) return lower_unrolled(op);
  const bool is_loop = op->kind != Kind::if_else;
  const PlanText::Entry entry(frame.plans, [&] { return describe(*op); });
  std::vector<Destination> destinations(op->types.size());
  for (const Value& result : ir::results_of(op)) {
    if (result.is_scalar()) continue;
    const Value reused = origins.predecessor(result);
    if (reused) frame.buffers[result] = frame.buffers.at(reused).reshaped(frame.resolve(result.type().shape));
    destinations[result.position()] = {reused ? frame.buffers.at(result) : buffer_for(result),
                                       is_loop ? carried_parameter(op->body(), result.position()) : reused};
  }
  std::optional<std::vector<Step>> steps;
  std::optional<Lifetimes> lifetimes;
  if (is_loop && !frame.machine.is_gpu)
    lifetimes.emplace(op->body(), steps.emplace(plan(op->body())), origins);
  std::vector<Rotated> rotated = is_loop && frame.lanes == 1 && !frame.unrolls
                                     ? find_rotations(*op, origins, lifetimes ? &*lifetimes : nullptr)
                                     : std::vector<Rotated>{};

  loops::Builder& code = frame.code;
  const auto type_of = [&](const Rotated& each) {
    return ir::Type{op->types[each.position].element, frame.resolve(op->types[each.position].shape)};
  };
  for (Rotated& each : rotated) {
    each.pointer = code.variable(frame.address(*destinations[each.position].buffer));
    if (!each.source) each.spare = code.variable(scratch(type_of(each), op->location).pointer);
    destinations[each.position] = {};
  }
  const auto buffer_at = [&](const Rotated& each, Id variable) {
    return Buffer::dense(code.get(variable), type_of(each).shape);
  };

  lower_control_flow(frame, op, [&](const ir::Region& region) {
    for (std::size_t k = 0; is_loop && k < destinations.size(); ++k) {
      if (destinations[k].buffer) frame.buffers[carried_parameter(region, k)] = *destinations[k].buffer;
    }
    for (const Rotated& each : rotated)
      frame.buffers[carried_parameter(region, each.position)] = buffer_at(each, each.pointer);
    if (is_loop && &region != &op->body()) return lower_region(region);
    std::vector<Destination> next = destinations;
    for (const Rotated& each : rotated) {
      if (!each.source) next[each.position].buffer = buffer_at(each, each.spare);
    }
    lower_region(region, steps ? *steps : plan(region), next);
    const auto memory_of = [&](std::size_t position) {
      return frame.buffers.at(carried_parameter(region, position)).pointer;
    };
    for (const Rotated& each : rotated) {
      code.set(each.pointer, each.source ? memory_of(*each.source) : next[each.position].buffer->pointer);
      if (!each.source) code.set(each.spare, memory_of(freed_by(each, rotated)));
    }
  });

  // Each goes home, by way of other memory if it may be in another's home.
  std::vector<Buffer> last;
  for (const Rotated& each : rotated) {
    const Buffer present = last.emplace_back(buffer_at(each, each.pointer));
    if (each.source || freed_by(each, rotated) != each.position)
      copy(present, last.back() = scratch(type_of(each), op->location));
  }
  for (std::size_t k = 0; k < rotated.size(); ++k)
    copy(last[k], frame.buffers.at(Value(op, rotated[k].position)));
}

}  // namespace tdl::schedule
