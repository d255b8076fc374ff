#pragma once
#include "ir/size.h"

namespace tdl::ir {

using IsKnown = std::function<bool(const Value&)>;

/// A size that is at least `size` and 0 whatever the indices in it, if `is_known` holds for every other
/// value. It is made of known values alone.
std::optional<Size> upper_bound(const Size& size, const IsKnown& is_known);

}  // namespace tdl::ir
