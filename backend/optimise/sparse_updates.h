#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Scatters straight into the tensor that a sparse total is only going to be added to:
///
///     var g = zeros_like(table)
///     for n in 0..N { g[ids[n]] += dy[n] }
///     table - rate * g
///
/// becomes `for n in 0..N { table[ids[n]] -= rate * dy[n] }`, which in place costs only the rows that it
/// touches.
ir::Function update_sparsely(const ir::Function& function);

}  // namespace tdl::schedule
