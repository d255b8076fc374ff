#pragma once

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tdl::cpu {

/// The few LLVM passes that emitted code needs: it arrives vectorised, tiled and unrolled.
void optimise(llvm::Module& module, llvm::TargetMachine& machine);

/// Runs the passes that `pipeline` lists, in the syntax of LLVM's `opt`.
void run_passes(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline);

}  // namespace tdl::cpu
