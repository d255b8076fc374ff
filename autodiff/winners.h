#pragma once
#include "autodiff/activity.h"
#include "ir/rewriter.h"

namespace tdl::autodiff {

/// A maximum or minimum of costly terms, as its value with the derivative of the average of the terms that
/// equal it. A derivative then visits the winner alone, and goes round a tensor that holds the terms:
///
///     let distance = [sum((p - c[k]) ** 2) for k in 0..K]
///     min(distance)
///
/// has the derivative of `sum((p - c[argmin(distance)]) ** 2)`, but for ties. Empty if that would not pay.
ir::Value through_winners(ir::Rewriter& rewriter, const Activity& activity, const ir::Operation& reduction);

/// The terms of a reduction, as a tensor.
ir::Value stored_terms(ir::Rewriter& rewriter, const ir::Operation& reduction);

}  // namespace tdl::autodiff
