#pragma once
#include "ir/size.h"

namespace tdl::ir {

using IsKnown = std::function<bool(const Value&)>;

/// A size that is at least `size` and 0 whatever the indices in it, if `is_known` holds for every other
/// value. It is made of known values alone.
std::optional<Size> upper_bound(const Size& size, const IsKnown& is_known);

/// The most that an extent inside `nest` can be, in terms of what is known before that runs. Nothing unless
/// the extent depends on size variables and on no data.
std::optional<Size> most_trips_inside(const Size& extent, const Operation& nest);

}  // namespace tdl::ir
