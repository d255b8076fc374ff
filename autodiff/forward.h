#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

/// Emits what a `jvp` of `region` with these operands gives. The region is prepared (autodiff/prepare.h) and
/// holds no other derivative. A custom rule may leave one behind.
/// `is_repeated` says that it stands in a nest whose trips differ only in their tangents.
ir::Values forward_mode(ir::Builder& builder, const ir::Region& region, const ir::Values& operands,
                        bool is_repeated);

}  // namespace tdl::autodiff
