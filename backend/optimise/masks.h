#pragma once
#include "backend/optimise/chains.h"

namespace tdl::schedule {

/// The conditions on `row` and `column`, each a size that is `>= 0` and has a coefficient of 1 or -1 for the
/// column, outside which the phase has nothing to add to any result. They may have come as an `if`, as
/// `where(seen, s, -inf)` before an `exp`, or as a factor of 0 or 1.
///
/// What such a mask hides is taken to be finite, so a NaN there may be lost.
ir::Sizes find_masks(const Phase& phase, const ir::Value& row, const ir::Value& column);

}  // namespace tdl::schedule
