#pragma once
#include "ir/rewriter.h"

namespace tdl::autodiff {

/// A loop would have to save the whole operand, on each trip, of a `checkpoint` or a `custom` that only
/// updates a few of its elements. So such a checkpoint is dropped, as it saves nothing, and what such a
/// pullback reads of its tensors is read beside the call. Nothing for any other operation.
std::optional<ir::Values> without_whole_operands(ir::Rewriter& rewriter, const ir::Op& op);

}  // namespace tdl::autodiff
