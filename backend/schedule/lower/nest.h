#pragma once
#include "backend/schedule/lower/tasks.h"

namespace tdl::schedule {

/// Whether a nest's body is scalar code, but for stacks of its scalars that it only yields.
bool is_flat(const ir::Region& body);

/// The indices of an `accumulate` along which no two trips add to the same element.
Values independent_indices(const ir::Operation& accumulate);

/// Emits a flat `map` into `destinations`, or a flat `accumulate` whose accumulators have buffers, with
/// vectors, register tiles and threads.
void lower_flat_nest(Frame& frame, TaskLoops& tasks, const Op& op, const std::vector<Buffer>& destinations);

/// Names an operation for `--emit loops`.
std::string describe(const ir::Operation& operation);

}  // namespace tdl::schedule
