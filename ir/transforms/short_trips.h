#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Keeps a whole tensor's cost out of the trips that need only a few of its elements: `hoist_invariants`,
/// `keep_to_few_elements` and `spare_old_versions`.
Function shorten_trips(const Function& function);

}  // namespace tdl::ir
