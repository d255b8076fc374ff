#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Drops the operations, results and carried values that nothing needs. Checks and effects stay.
Function remove_dead_code(const Function& function);

/// Folds constants, merges common subexpressions, hoists invariant work out of loops and drops dead code.
Function simplify(const Function& function);

}  // namespace tdl::ir
