#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Gives each sum of products one form however it was spelled: two factors, which share no more indices than
/// they must. Invariants leave the sum, a sum of several products is split, and a chain is summed in its
/// cheapest order.
///
///     sum(s * a[i, k] * b[k, j] * d[k] - c[i, k] * e[k, j] for k in 0..K)
///
/// becomes
///
///     s * sum((a[i, k] * d[k]) * b[k, j] for k in 0..K) - sum(c[i, k] * e[k, j] for k in 0..K)
///
/// A sum in which no factor is reused is left as it was written.
ir::Function normalise_products(const ir::Function& function);

}  // namespace tdl::schedule
