// Which inputs an output can depend on, whatever their values.
//
// Each float that varies with the region's parameters is replaced by its *reach*: the sum of the reaches of
// all that it is computed from. Nothing is multiplied, so a reach is 0 only if no parameter with a reach
// leads to it. The parameters' values are taken to be unknown, and every choice that they make is taken both
// ways:
//
//     where(x[0] > 0, x[1] * x[2], x[argmax(y)])     has the reach     x[1] + x[2] + sum(x)
//
// Values that do not vary are computed as usual, so conditions on indices are followed exactly.
#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

/// Whether the operation is a `jvp` that pushes reaches in place of tangents. Such a one has an attribute.
bool pushes_reaches(const ir::Operation& operation);

/// The results of that `jvp`, whose region holds no derivative. Those that stand for its values are zeros.
ir::Values push_reaches(ir::Builder& builder, const ir::Region& region, const ir::Values& operands);

}  // namespace tdl::autodiff
