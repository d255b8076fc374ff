#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Computes once the costly invariants that `simplify` must leave in a loop, because they may fail or stand
/// under an `if`. One that no trip would have reached still never runs:
///
///     sum(if x[i] > 0 { x[i] - mean(x[ids]) } else { 0 } for i in 0..N)
///
/// starts with `let m = if any(x > 0) { mean(x[ids]) } else { 0 }`. Where only running the loop can tell, the
/// loop carries the value from the first trip that needs it.
Function hoist_invariants(const Function& function);

/// Moves a light map that only such a carried invariant uses to where that is computed.
Function sink_into_first_trips(const Function& function);

}  // namespace tdl::ir
