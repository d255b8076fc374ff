#include "backend/cpu/optimise.h"

#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>

namespace tdl::cpu {

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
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
  llvm::cantFail(builder.parsePassPipeline(passes,
                                           "constmerge,mergefunc,function(sroa,early-cse,instcombine<no-"
                                           "verify-fixpoint>,simplifycfg,loop-mssa(licm))"));
  passes.run(module, modules);
}

}  // namespace tdl::cpu
