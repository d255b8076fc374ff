#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Unrolls the nests that make small tensors of constant shape, and passes such tensors through loops,
/// branches and derivatives element by element. A 3-vector then lives in registers.
Function scalarise(const Function& function);

/// The same, but an outermost map that reads another's result stays a nest, so that the two can be fused. On
/// a GPU a few rows' maxima, say, would otherwise part a kernel in three.
Function scalarise_unless_fusable(const Function& function);

}  // namespace tdl::ir
