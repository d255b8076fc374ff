#pragma once
#include "backend/lower/scalar_code.h"

namespace tdl::schedule {

/// Emits a `reduce`. If `lower_region` is given, the body holds tensors and is emitted by that instead.
void lower_reduction(Frame& frame, const Op& op, const RegionLowering& lower_region = {});

}  // namespace tdl::schedule
