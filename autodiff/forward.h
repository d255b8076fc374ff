#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

/// Emits what a `jvp` of `region` with these operands gives. The region is prepared (autodiff/prepare.h) and
/// holds no other derivative. A custom rule may leave one behind.
ir::Values forward_mode(ir::Builder& builder, const ir::Region& region, const ir::Values& operands);

}  // namespace tdl::autodiff
