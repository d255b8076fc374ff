#pragma once
#include "ir/operation.h"

namespace tdl::schedule {

/// The comparisons in a nest's `body` that change at most once as `index` rises, and that can be made before
/// the body runs. There are two in
///
///     [(if j > 0 { x[j - 1] } else { 0 }) + (if j < shift { x[j] } else { 0 }) for j in 0..N]
///
/// It gives none unless they guard a read or an addition, in a body that is small enough to be emitted twice.
std::vector<ir::Op> borders_along(const ir::Region& body, const ir::Value& index);

/// Whether the sides of a comparison of i64s could be subtracted, if `side` were one and the other as small.
bool is_far_from_wrapping(const ir::Size& side);

}  // namespace tdl::schedule
