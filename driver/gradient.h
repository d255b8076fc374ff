#pragma once
#include <string>
#include <vector>

#include "ir/function.h"

namespace tdl::driver {

/// `NAME_grad`, as a `vjp` of the elaborated `function` that is still to be differentiated. It takes the
/// function's parameters, then `d_result` unless the result is one float scalar, and returns the value and
/// the cotangent of each parameter in `wrt`: by default, all that have a float in them. Throws an Error if
/// `wrt` names something else.
ir::Function gradient_function(const ir::Function& function, const std::vector<std::string>& wrt = {});

}  // namespace tdl::driver
