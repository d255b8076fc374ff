#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Spares straight-line derivative code the tests in its `chain`s, which outnumber its arithmetic. A chain
/// differs from a product only where the product is NaN, and that reaches whatever is made from it. So
///
///     let d = chain(a, p) + chain(b, q) + …
///
/// is first computed as `a * p + b * q + …`, with fused additions, and as it was written only if that is NaN.
ir::Function try_plain_chains(const ir::Function& function);

}  // namespace tdl::schedule
