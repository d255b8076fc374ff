#pragma once
#include "backend/loops/machine.h"
#include "ir/function.h"

namespace tdl::schedule {

/// The passes of a small Jacobian run in lanes, where each does all the work although its seed is mostly
/// zeros. This writes out the passes that those zeros fold to little, so that the others fill fewer vectors.
ir::Function write_out_sparse_passes(const ir::Function& function, const loops::Machine& machine);

}  // namespace tdl::schedule
