#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Computes a map's elements where they are read, if that costs less than storing them. It counts
/// evaluations: nothing costly is computed twice, or moved under an axis that it does not depend on.
ir::Function inline_producers(const ir::Function& function);

}  // namespace tdl::schedule
