#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Makes a map of a `for` whose trips each write a slice of their own, and read no other trip's:
///
///     for i in 0..M { c[i + 1] = f(i, c[i + 1]) }
///
/// becomes `c[1:M + 1] = [f(i, c[i + 1]) for i in 0..M]`, which has vectors and threads, and needs no tape.
ir::Function parallelise_loops(const ir::Function& function);

}  // namespace tdl::schedule
