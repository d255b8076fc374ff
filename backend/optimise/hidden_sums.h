#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Makes an accumulation of a `for` that only adds to what it carries, but does not say so with `+=`:
///
///     for k in 0..K { c[i, j] = c[i, j] + a[i, k] * b[k, j] }
ir::Function find_hidden_sums(const ir::Function& function);

}  // namespace tdl::schedule
