#pragma once
#include "backend/cuda/kernels/row_group.h"

namespace tdl::cuda {

/// Launches a kernel in which a group of threads takes each row. Returns the memory of each of the nest's
/// partials, with a leading axis of parts and then its member's own.
std::vector<Buffer> lower_rows(Device& device, const Nest& nest, const RowLayout& layout);

}  // namespace tdl::cuda
