#pragma once
#include <string>
#include <vector>

#include "backend/cuda/ptx/ptx.h"
#include "backend/lower/lower.h"
#include "backend/target/target.h"

namespace tdl::cuda {

/// A function, compiled for a GPU.
struct Program {
  /// Code for the CPU, which holds the PTX and is run by tdl_cuda_run of runtime/cuda/device.h.
  loops::Kernel host;
  /// The bytes of the PTX, and a zero.
  Tensor ptx;
  /// The loop IR with each kernel in its launch, which `--emit loops` shows.
  std::string listing;
  /// What each launch in the code does, in order.
  std::vector<std::string> launches;
  /// What the PTX was compiled from.
  std::vector<DeviceKernel> kernels;

  std::string ptx_text() const { return ptx.as<char>(); }
};

/// `function` comes from `driver::prepare_cuda`.
Program lower(const ir::Function& function, const Target& target, const schedule::LowerOptions& options);

}  // namespace tdl::cuda
