#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

/// The derivative of a loop that updates a few elements of a tensor, and carries it on through
/// `stop_gradient`, would clear a whole tensor on each trip. So the loop counts its stops and stamps each
/// element that it writes with that count, and a read stops the elements that are older.
ir::Region stop_by_element(ir::Builder& builder, ir::Region region);

}  // namespace tdl::autodiff
