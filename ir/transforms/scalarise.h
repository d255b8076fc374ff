#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Unrolls the nests that make small tensors of constant shape, and passes such tensors through loops,
/// branches and derivatives element by element. A 3-vector then lives in registers.
Function scalarise(const Function& function);

}  // namespace tdl::ir
