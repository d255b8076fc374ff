#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Parts a dot product from the slow arithmetic that follows it. The product's lanes run along its own terms,
/// which would leave that arithmetic scalar:
///
///     [tanh(h[from[e]] @ h[to[e]]) for e in 0..E]
///
/// becomes
///
///     let dots = [h[from[e]] @ h[to[e]] for e in 0..E]
///     [tanh(dots[e]) for e in 0..E]
///
/// Inlining would undo it, so it comes after.
ir::Function part_epilogues(const ir::Function& function);

}  // namespace tdl::schedule
