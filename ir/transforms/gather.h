#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Rewrites the additions of an accumulation whose indices can be solved as maps and reductions, which can
/// run on threads and be matrix products. What remains is a true scatter, or touches little of its tensor.
Function gather_from_scatter(const Function& function);

}  // namespace tdl::ir
