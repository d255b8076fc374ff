#pragma once
#include "ir/size.h"

namespace tdl::schedule {

/// Whether `position` steps by one along `index` except where it wraps round or is clamped, as `(j + 1) % N`
/// and `minimum(j + 1, N - 1)` do, and never by more. Then lanes whose two ends are as far apart as they
/// should be are all neighbours. `varies` says whether any other value differs between lanes.
bool runs_but_for_edges(const ir::Size& position, const ir::Value& index,
                        const std::function<bool(const ir::Value&)>& varies);

}  // namespace tdl::schedule
