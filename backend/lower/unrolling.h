// A short loop whose inner loops change length from trip to trip, as in any small factorisation:
//
//     for i in 0..4 { x[i] -= sum(l[i, k] * x[k] for k in 0..i) }
//
// As loops, these are nearly all branches and masks. Written out, every position is a constant, so the masks
// fold and LLVM keeps the tensors in registers.
#pragma once
#include "backend/lower/frame.h"

namespace tdl::schedule {

/// Whether `loop` is such a one, and small enough to be written out with all the loops in it.
bool is_worth_unrolling(const Frame& frame, const ir::Operation& loop);

}  // namespace tdl::schedule
