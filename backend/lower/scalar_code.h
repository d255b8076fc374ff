#pragma once
#include <span>

#include "backend/lower/frame.h"

namespace tdl::schedule {

/// Emits operations that make no tensor, once for each row of the frame and across its lanes.
void lower_scalar_code(Frame& frame, std::span<const Op> operations);

/// The same for one row, and operations that have no regions.
void lower_straight_code(Frame& frame, std::span<const Op> operations, Row& row);

using RegionLowering = std::function<void(const ir::Region&)>;

/// Emits a `for`, `while` or `if` and carries its scalars. `lower_region` emits what is in its regions, and
/// sees to its tensors.
void lower_control_flow(Frame& frame, const Op& op, const RegionLowering& lower_region);

}  // namespace tdl::schedule
