#pragma once

namespace llvm {
class Module;
}

namespace tdl::cuda {

/// Defines the functions of the C library that `module` calls, and makes its float remainders exact. A GPU
/// has no such library unless the CUDA toolkit is installed.
void define_libm(llvm::Module& module);

}  // namespace tdl::cuda
