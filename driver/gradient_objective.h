// The functions that a gradient check runs.
#pragma once
#include "ir/function.h"

namespace tdl::driver {

/// An f64 `function` with its result reduced to one scalar: a sum of its floats with fixed, irregular
/// weights. Infinite elements, such as those of a mask, are left out.
ir::Function scalar_objective(const ir::Function& function);

/// The `jvp` of a scalar `objective`. It takes a further parameter for each float leaf, and gives the
/// tangent.
ir::Function directional_derivative(const ir::Function& objective);

}  // namespace tdl::driver
