// The functions that a gradient check runs.
#pragma once
#include "ir/function.h"

namespace tdl::driver {

/// An f32 tensor widened, and any other as it is.
Tensor in_f64(const Tensor& tensor);

/// `function` in f64, with its result reduced to one scalar: a sum of its floats with fixed, irregular
/// weights. Infinite elements, such as those of a mask, are left out.
ir::Function scalar_objective(const ir::Function& function);

/// The `jvp` of a scalar `objective`. It takes a further parameter for each float leaf, and gives the
/// tangent.
ir::Function directional_derivative(const ir::Function& objective);

}  // namespace tdl::driver
