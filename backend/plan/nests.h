// What kind of nest an operation is.
#pragma once
#include "ir/operation.h"

namespace tdl::schedule {

/// Whether a nest's body is scalar code, but for stacks of its scalars that it only yields.
bool is_flat(const ir::Region& body);

/// The indices of an `accumulate` along which no two trips add to the same element.
ir::Values independent_indices(const ir::Operation& accumulate);

/// Names an operation for `--emit plan`, `--emit loops` and a profile.
std::string describe(const ir::Operation& operation);

}  // namespace tdl::schedule
