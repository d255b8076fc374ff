#pragma once
#include "backend/loops/machine.h"
#include "ir/function.h"

namespace tdl::schedule {

/// Cuts a long scatter, whose trips may all add to one element, into a few parts that add into copies of
/// their own, so that the parts can run on threads. The copies are then added up in order.
ir::Function scatter_into_copies(const ir::Function& function, const loops::Machine& machine);

}  // namespace tdl::schedule
