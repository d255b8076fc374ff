#pragma once
#include "backend/loops/kernel.h"

namespace llvm {
class Module;
}

namespace tdl::codegen {

/// Adds `kernel` to `module` as a `tdl_kernel`. It translates instruction by instruction and decides nothing.
void emit(const loops::Kernel& kernel, llvm::Module& module, bool has_fma);

}  // namespace tdl::codegen
