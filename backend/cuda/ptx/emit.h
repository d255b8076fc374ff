#pragma once
#include "backend/cuda/ptx/ptx.h"

namespace llvm {
class Module;
}

namespace tdl::cuda {

/// Adds the kernels to `module` as its entries. It translates instruction by instruction and decides nothing.
void emit_kernels(std::span<const DeviceKernel> kernels, int architecture, llvm::Module& module);

}  // namespace tdl::cuda
