// Plans in words.
#pragma once
#include "backend/lower/nest_plan.h"

namespace tdl::schedule {

std::string describe(const ir::Operation& nest, const NestPlan& plan);

/// Adds the plan of a reduction or accumulation to the line of the nest that holds it, if it has lanes of its
/// own.
void remark_on_inner_lanes(Frame& frame, const ir::Operation& inner, const VectorPlan& plan);

}  // namespace tdl::schedule
