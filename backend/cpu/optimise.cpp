#include "backend/cpu/optimise.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>

namespace tdl::cpu {
namespace {

/// Strength reduction would see through a clamped index, and may compute it again on every trip of a loop.
void hide_clamps(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (!llvm::isa<llvm::MinMaxIntrinsic>(instruction) || !instruction.getType()->isIntegerTy(64)) continue;
    auto* opaque = new llvm::FreezeInst(&instruction, "", std::next(instruction.getIterator()));
    instruction.replaceUsesWithIf(opaque, [&](const llvm::Use& use) { return use.getUser() != opaque; });
  }
}

}  // namespace

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  run_passes(
      module, machine,
      "constmerge,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))");
  for (llvm::Function& function : module) hide_clamps(function);
}

}  // namespace tdl::cpu
