#include "backend/cpu/optimise.h"

#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>

namespace tdl::cpu {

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
  run_passes(module, machine,
             "constmerge,mergefunc,function(sroa,early-cse,instcombine<no-"
             "verify-fixpoint>,simplifycfg,loop-mssa(licm))");
}

}  // namespace tdl::cpu
