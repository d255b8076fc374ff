// Loops and branches that carry tensors.
#include <algorithm>

#include "backend/lower/scalar_code.h"
#include "backend/lower/tensors.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using ir::Kind;

/// A carried tensor that trades places with others on each trip, and so is reached through a pointer.
struct Swapped {
  std::size_t position;
  std::size_t source;  // the position whose memory it has on the next trip
  Id pointer = no_id;  // a variable
};

std::vector<Swapped> find_swaps(const ir::Operation& loop, Origins& origins) {
  std::vector<Swapped> swaps;
  const ir::Region& body = loop.body();
  for (std::size_t k = 0; k < loop.types.size(); ++k) {
    if (loop.types[k].shape.empty()) continue;
    const auto source = std::ranges::find(body.parameters, origins.of(body.results[k]));
    if (source == body.parameters.end() || *source == carried_parameter(body, k)) continue;
    swaps.push_back(
        {k, static_cast<std::size_t>(source - body.parameters.begin()) - ir::indices_of(body).size()});
  }
  // Only whole cycles leave every tensor with memory of its own.
  const auto is_open_end = [&](const Swapped& swap) {
    return std::ranges::count(swaps, swap.source, &Swapped::position) == 0 ||
           std::ranges::count(swaps, swap.position, &Swapped::source) == 0;
  };
  for (auto open = std::ranges::find_if(swaps, is_open_end); open != swaps.end();
       open = std::ranges::find_if(swaps, is_open_end)) {
    swaps.erase(open);
  }
  return swaps;
}

}  // namespace

void TensorLowering::lower_control(const Op& op) {
  const bool is_loop = op->kind != Kind::if_else;
  std::vector<Destination> destinations(op->types.size());
  for (const Value& result : ir::results_of(op)) {
    if (result.is_scalar()) continue;
    const Value reused = origins.predecessor(result);
    if (reused) frame.buffers[result] = frame.buffers.at(reused).reshaped(frame.resolve(result.type().shape));
    destinations[result.position()] = {reused ? frame.buffers.at(result) : buffer_for(result),
                                       is_loop ? carried_parameter(op->body(), result.position()) : reused};
  }
  loops::Builder& code = frame.code;
  std::vector<Swapped> swaps = is_loop ? find_swaps(*op, origins) : std::vector<Swapped>{};
  for (Swapped& swap : swaps) {
    swap.pointer = code.variable(frame.address(*destinations[swap.position].buffer));
    destinations[swap.position] = {};
  }
  const auto present_buffer = [&](const Swapped& swap) {
    return Buffer::dense(code.get(swap.pointer), frame.resolve(op->types[swap.position].shape));
  };

  lower_control_flow(frame, op, [&](const ir::Region& region) {
    for (std::size_t k = 0; is_loop && k < destinations.size(); ++k) {
      if (destinations[k].buffer) frame.buffers[carried_parameter(region, k)] = *destinations[k].buffer;
    }
    for (const Swapped& swap : swaps)
      frame.buffers[carried_parameter(region, swap.position)] = present_buffer(swap);
    if (is_loop && &region != &op->body()) return lower_region(region);
    lower_region(region, destinations);
    for (const Swapped& swap : swaps)
      code.set(swap.pointer, frame.buffers.at(carried_parameter(region, swap.source)).pointer);
  });

  std::vector<Buffer> parked;
  for (const Swapped& swap : swaps) {
    const Buffer last = present_buffer(swap);
    copy(last, parked.emplace_back(scratch({op->types[swap.position].element, last.shape}, op->location)));
  }
  for (std::size_t k = 0; k < swaps.size(); ++k)
    copy(parked[k], frame.buffers.at(Value(op, swaps[k].position)));
}

}  // namespace tdl::schedule
