#pragma once

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tdl::cpu {

/// The few LLVM passes that emitted code needs: it arrives vectorised, tiled and unrolled.
void optimise(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace tdl::cpu
