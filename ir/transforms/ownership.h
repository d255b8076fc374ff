#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Inserts a `copy` wherever an operation could not otherwise overwrite the tensor that it consumes. It runs
/// last: no pass may move or merge operations after it.
Function insert_copies(const Function& function);

}  // namespace tdl::ir
