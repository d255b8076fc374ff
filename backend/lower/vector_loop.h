#pragma once
#include "backend/lower/vector_plan.h"

namespace tdl::schedule {

/// The part of a vector loop that covers block `number`, of `length` elements, a multiple of the lanes.
struct Strip {
  Size number;
  std::int64_t length;
};

/// Emits `body` over the plan's vector index, or one strip of it, with that index bound and `frame.lanes`
/// set: wide vectors first, then narrow ones for what is left. `body` is told the mask of the lanes in range.
void emit_vector_loop(Frame& frame, const VectorPlan& plan, const std::optional<Strip>& strip,
                      const std::function<void(Id in_range)>& body);

}  // namespace tdl::schedule
