#pragma once
#include "ir/function.h"

namespace tdl::cuda {

/// Whether a nest is better split into flat ones, as a thread would otherwise hold tensors or sum alone.
bool is_better_flat(const ir::Operation& nest);

/// Rewrites what the host would otherwise wait for, or one thread do alone. A scalar from the device that a
/// loop or branch on the host carries becomes a tensor of one element; a loop that carries nothing becomes a
/// nest; and a reduction whose terms are too involved to share out gets them from a map.
ir::Function keep_on_device(const ir::Function& function);

}  // namespace tdl::cuda
