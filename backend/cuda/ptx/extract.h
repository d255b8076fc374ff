#pragma once
#include "backend/cuda/ptx/ptx.h"
#include "backend/loops/kernel.h"
#include "backend/target/target.h"

namespace tdl::cuda {

/// Compiles the body of each launch in `host` to PTX, and leaves calls of the runtime in their place.
/// Launches with the same body share one kernel. Returns the PTX with a zero, which `host` then holds too.
Tensor extract_kernels(loops::Kernel& host, const Target::Gpu& gpu, std::vector<DeviceKernel>& kernels);

}  // namespace tdl::cuda
