#include "backend/lower/lower.h"

#include <algorithm>

#include "backend/loops/partition.h"
#include "backend/lower/tensors.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

bool has_known_shape(const Value& result, const Values& parameters) {
  const auto is_parameter = [&](const Value& value) { return std::ranges::count(parameters, value) > 0; };
  return std::ranges::all_of(result.type().shape,
                             [&](const Size& size) { return all_values(size, is_parameter); });
}

std::vector<loops::Conflict> find_conflicts(const ir::Region& body, const std::vector<Step>& steps,
                                            Origins& origins) {
  const Lifetimes lifetimes(body, steps, origins);
  std::vector<loops::Conflict> conflicts;
  for (std::size_t r = 0; r < body.results.size(); ++r) {
    const Value& result = body.results[r];
    if (result.is_scalar()) continue;
    const Value origin = origins.of(result);
    for (std::size_t p = 0; p < body.parameters.size(); ++p) {
      const Value& parameter = body.parameters[p];
      if (parameter.element() != result.element() || parameter.type().rank() != result.type().rank())
        continue;
      // A result that no step makes is copied at the end, when only the other results remain to be read.
      const bool is_safe = lifetimes.step_of(origin)
                               ? lifetimes.may_overwrite(origin, parameter)
                               : origin == parameter || lifetimes.last_use(parameter) != steps.size();
      if (!is_safe) conflicts.push_back({r, p});
    }
  }
  return conflicts;
}

}  // namespace

loops::Kernel lower(const ir::Function& function, const loops::Machine& machine,
                    const LowerOptions& options) {
  loops::Kernel kernel{.symbol = options.symbol, .in_process = options.in_process};
  Frame frame(kernel, machine);
  frame.plans = options.plans;
  TensorLowering lowering(frame, options.times_kernels);
  lower_function(function, lowering);
  loops::partition_long_blocks(kernel);
  return kernel;
}

void lower_function(const ir::Function& function, TensorLowering& lowering) {
  Frame& frame = lowering.frame;
  const ir::Region& body = function.body;
  std::int64_t position = 0;
  const auto next_argument = [&](const Value& value) {
    const Id pointer = frame.code.emit({.opcode = loops::Opcode::argument, .number = position++},
                                       {value.element(), 1, true});
    return Buffer::dense(pointer, value.type().shape);
  };
  for (const Value& parameter : body.parameters) {
    const Buffer buffer = next_argument(parameter);
    if (parameter.is_scalar()) frame.rows[0].scalars[parameter] = frame.code.load(buffer.pointer);
    if (!parameter.is_scalar()) frame.buffers[parameter] = buffer;
  }
  std::vector<Destination> destinations;
  for (const Value& result : body.results) {
    destinations.push_back({next_argument(result)});
    if (!has_known_shape(result, body.parameters)) destinations.back().buffer.reset();
  }

  const std::vector<Step> steps = lowering.plan(body);
  lowering.lower_region(body, steps, destinations, [&] {
    for (std::size_t k = 0; k < destinations.size(); ++k) {
      if (!destinations[k].buffer)
        lowering.perform({.location = function.location, .delivered_result = k}, {body.results[k]});
    }
  });
  frame.code.finish();
  frame.code.kernel().conflicts = find_conflicts(body, steps, lowering.origins);
}

}  // namespace tdl::schedule
