#pragma once
#include "ir/operation.h"

namespace tdl::schedule {

/// Joins to a sum a short dot product in its term, unrolled or not, so that it can be ordered with the other
/// factors:
///
///     sum(w[b] * (m[b, 0] * p[0] + m[b, 1] * p[1] + m[b, 2] * p[2]) for b in 0..B)
///
/// is `sum(w[b] * m[b, k] * p[k] for b in 0..B, k in 0..3)`. Null for any other sum. The result shares its
/// operations with `sum`, and so is only to be copied from.
ir::Op with_dot_rolled(const ir::Operation& sum);

}  // namespace tdl::schedule
