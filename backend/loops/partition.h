#pragma once
#include "backend/loops/kernel.h"

namespace tdl::loops {

/// Cuts long blocks into outlined parts, which hand values on through memory. LLVM takes more than linear
/// time over one long function.
void partition_long_blocks(Kernel& kernel);

}  // namespace tdl::loops
