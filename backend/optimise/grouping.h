#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Sorts the rows of a product by the data that picks each row's matrix, so that a group is one dense
/// product:
///
///     [x[n] @ w[pick[n]] for n in 0..N]
///
/// becomes, with `rows` the positions at which `pick` is `g`,
///
///     for g in 0..G { y[rows] = x[rows] @ w[g] }
///
/// and likewise for outer products that are added to `d_w[pick[n]]`. It needs several rows for each matrix,
/// which is decided when the code runs if sizes are not known.
ir::Function group_by_data(const ir::Function& function);

}  // namespace tdl::schedule
