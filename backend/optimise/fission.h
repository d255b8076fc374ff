#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Takes out of a sequential loop the products that need not wait for it. One that depends only on the index
/// is done for all trips before the loop, and one that is only added to an accumulator after it. Many thin
/// products then become one large one. What that keeps for the trips takes at most 64 MB, or one trip's
/// worth.
ir::Function split_loops(const ir::Function& function);

}  // namespace tdl::schedule
