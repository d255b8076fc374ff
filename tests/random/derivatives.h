#pragma once
#include "tests/random/trial.h"

namespace tdl::testing {

/// `function` with a tangent for each float parameter after its own, and its results' tangents after them.
ir::Function tangent_function(const ir::Function& function);

/// Throws a Mismatch unless <vjp(u), v>, <u, jvp(v)> and central differences along v agree, for random u and
/// v, and both modes give the function's own value and effects. Every float of `function` is an f64. Returns
/// false if a kink or a jump at the arguments leaves nothing to compare.
bool confirm_derivatives(const ir::Function& function, const SizeValues& sizes, std::uint64_t seed);

}  // namespace tdl::testing
