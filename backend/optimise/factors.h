#pragma once
#include "backend/loops/machine.h"
#include "ir/function.h"

namespace tdl::schedule {

/// Does for other reductions what packing does for sums of products. A part of the term that many results
/// share is stored first, if it is costly or the lanes would have to gather it.
ir::Function store_shared_factors(const ir::Function& function, const loops::Machine& machine);

}  // namespace tdl::schedule
