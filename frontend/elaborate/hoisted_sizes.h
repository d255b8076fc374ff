#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// The open region gives `result`, and its parameters will stand for `operands`. If sizes of the result are
/// computed in it, computes those before it instead, so that the result has a shape outside too. Returns the
/// result as it is in the region that is then open.
Value hoist_sizes(Context& context, const Value& result, const ir::Values& operands);

/// `result` with the sizes of `model` in place of its computed ones, which are compared when the function
/// runs: two computations of one size need not look alike.
Value adopt_sizes(Context& context, const Value& result, const Value& model);

}  // namespace tdl::frontend
