#pragma once
#include "ir/operation.h"

namespace tdl::ir {

/// What can be proved of how a region's results depend on its parameters.
enum class Linearity : std::uint8_t {
  unknown,
  affine,  // linear but for a constant term, or past a `stop_gradient` or a rule; no point is special to it
  linear,  // its derivative at any point is the region itself
};

/// Linear code only adds, selects and moves what comes from the parameters, and scales it by what does not.
/// No branch, trip count or index depends on them. `dy * cos(x)` is linear in `dy`; `dy + 1`, `abs(dy)` and
/// `while r @ r > tol` are not.
Linearity linearity_of(const Region& region);

}  // namespace tdl::ir
