#include "backend/lower/lower.h"

#include <algorithm>

#include "backend/loops/partition.h"
#include "backend/lower/tensors.h"
#include "base/text.h"
#include "ir/queries.h"
#include "ir/size_variable.h"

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

/// Gives the parameters their buffers, and returns the results'. `general` decides which of those are known.
std::vector<Destination> bind_arguments(Frame& frame, const ir::Region& body, const ir::Region& general) {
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
  for (std::size_t k = 0; k < body.results.size(); ++k) {
    destinations.push_back({next_argument(body.results[k])});
    if (!has_known_shape(general.results[k], general.parameters)) destinations.back().buffer.reset();
  }
  return destinations;
}

void lower_body(const ir::Function& function, const std::vector<Destination>& destinations,
                TensorLowering& lowering) {
  const ir::Region& body = function.body;
  const std::vector<Step> steps = lowering.plan(body);
  lowering.lower_region(body, steps, destinations, [&] {
    for (std::size_t k = 0; k < destinations.size(); ++k) {
      if (!destinations[k].buffer)
        lowering.perform({.location = function.location, .delivered_result = k}, {body.results[k]});
    }
  });
  std::vector<loops::Conflict>& conflicts = lowering.frame.code.kernel().conflicts;
  for (const loops::Conflict& found : find_conflicts(body, steps, lowering.origins)) {
    const auto is_same = [&](const loops::Conflict& known) {
      return known.result == found.result && known.parameter == found.parameter;
    };
    if (std::ranges::none_of(conflicts, is_same)) conflicts.push_back(found);
  }
}

}  // namespace

loops::Kernel lower(const ir::Function& function, const loops::Machine& machine,
                    const LowerOptions& options) {
  loops::Kernel kernel{.symbol = options.symbol,
                       .in_process = options.in_process,
                       .is_interruptible = options.is_interruptible};
  Frame frame(kernel, machine);
  frame.plans = options.plans;
  TensorLowering lowering(frame, options.times_kernels);
  lower_function(function, lowering, options.small_form);
  loops::partition_long_blocks(kernel);
  return kernel;
}

void lower_function(const ir::Function& function, TensorLowering& lowering,
                    const std::optional<ir::Function>& small_form) {
  Frame& frame = lowering.frame;
  const std::vector<Destination> destinations = bind_arguments(frame, function.body, function.body);
  if (!small_form) {
    lower_body(function, destinations, lowering);
    return frame.code.finish();
  }
  const std::vector<Destination> small_destinations = bind_arguments(frame, small_form->body, function.body);
  Id are_small = frame.code.constant(Scalar::from_bool(true));
  std::vector<std::string> limits;
  for (const Value& size : small_form->body.parameters) {
    const auto most = ir::is_size_variable(size) ? ir::SizeVariable(size).most() : std::nullopt;
    if (!most) continue;
    are_small = frame.code.both(are_small, frame.code.apply(ir::Primitive::less_equal,
                                                            {frame.scalar(size), frame.code.integer(*most)}));
    limits.push_back(size.name() + " <= " + std::to_string(*most));
  }
  frame.code.branch(
      frame.code.apply(ir::Primitive::bit_not, {are_small}),
      [&] { lower_body(function, destinations, lowering); },
      [&] {
        const PlanText::Entry entry(frame.plans, [&] { return "instead, if " + join(limits, " and "); });
        lowering.has_small_sizes = true;
        lower_body(*small_form, small_destinations, lowering);
      });
  frame.code.finish();
}

}  // namespace tdl::schedule
