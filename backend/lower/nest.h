#pragma once
#include "backend/lower/tasks.h"

namespace tdl::schedule {

/// Emits a flat `map` into `destinations`, or a flat `accumulate` whose accumulators have buffers, with
/// vectors, register tiles and threads.
void lower_flat_nest(Frame& frame, TaskLoops& tasks, const Op& op, const std::vector<Buffer>& destinations);

}  // namespace tdl::schedule
