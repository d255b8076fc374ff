#pragma once
#include "frontend/elaborate/jumps.h"

namespace tdl::frontend {

/// Emits the `if` whose closed branches these are, and gives the variables what it leaves in them.
Outcome merge(Context& context, const ir::Value& condition, std::array<Branch, 2> branches);

}  // namespace tdl::frontend
