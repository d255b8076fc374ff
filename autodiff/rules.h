// Derivatives through custom rules.
//
// A mode applies its own rule if there is one, and otherwise the other mode's, transposed. Code that is
// proved linear (ir/linearity.h) is transposed by differentiating it. Any other is run on each unit seed.
//
// A further derivative must not differentiate such code where it stands: `while r @ r > tol` makes no trip on
// a zero seed, and so has no derivative there. The use is therefore kept as a `rule` operation. If a further
// derivative reaches that, it becomes
//
//     if acts_linearly(seeds) { linear_rule(seeds) } else { the code as written }
//
// so that a rule that clips is differentiated like any other code. The derivative of a `linear_rule` in its
// seeds is itself. In what it captures, it is that of its code at generic seeds (autodiff/seeds.h).
#pragma once
#include "autodiff/cotangents.h"

namespace tdl::autodiff {

/// The region, with each `rule` that its first `result_count` results depend on made into that choice.
ir::Region expose_rules(ir::Builder& builder, ir::Region region, std::size_t result_count);

/// The tangents of the results of a `custom` or `linear_rule`, whose primal has been emitted. That of a
/// result that is no float is empty. Throws an Error if the rules leave out an active value.
ir::Values push_through_rule(Primal& primal, const Activity& activity, const ir::Op& op,
                             const std::function<ir::Value(const ir::Value&)>& tangent_of);

/// The same in reverse mode, from the cotangents of its results, which may be empty.
void pull_through_rule(Primal& primal, const Activity& activity, const ir::Op& op, const ir::Values& seeds,
                       Cotangents& cotangents);

/// How many of the first operands a `custom`'s pullback, or else its pushforward, deals with.
std::size_t reach_of_rule(const ir::Operation& custom, bool is_reverse);

}  // namespace tdl::autodiff
