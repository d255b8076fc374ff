#include "backend/cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include "backend/cpu/nan_log.h"
#include "base/diagnostic.h"
#include "runtime/cuda/device.h"
#include "runtime/kernel/kernel.h"

namespace tdl::cpu {
namespace {

void succeed(llvm::Error error) {
  if (error) throw InternalError("the JIT failed: " + llvm::toString(std::move(error)));
}

template <typename Result>
Result succeed(llvm::Expected<Result> expected) {
  succeed(expected.takeError());
  return std::move(*expected);
}

}  // namespace

std::shared_ptr<void> load(const MachineCode& code, const std::string& symbol) {
  const std::shared_ptr<llvm::orc::LLJIT> jit =
      succeed(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
  llvm::orc::SymbolMap runtime;
  const auto offer = [&](llvm::StringRef name, auto* address) {
    runtime[jit->mangleAndIntern(name)] = {llvm::orc::ExecutorAddr::fromPtr(address),
                                           llvm::JITSymbolFlags::Exported};
  };
  offer("tdl_allocate", tdl_allocate);
  offer("tdl_release", tdl_release);
  offer("tdl_parallel", tdl_parallel);
  offer("tdl_flushing_subnormals", tdl_flushing_subnormals);
  offer("tdl_fault", tdl_fault);
  offer("tdl_perform", tdl_perform);
  offer("tdl_stamp", NanLog::stamp);
  offer("tdl_cuda_load", tdl_cuda_load);
  offer("tdl_cuda_constant", tdl_cuda_constant);
  offer("tdl_cuda_allocate", tdl_cuda_allocate);
  offer("tdl_cuda_release", tdl_cuda_release);
  offer("tdl_cuda_copy", tdl_cuda_copy);
  offer("tdl_cuda_download", tdl_cuda_download);
  offer("tdl_cuda_upload", tdl_cuda_upload);
  offer("tdl_cuda_reserve_shared", tdl_cuda_reserve_shared);
  offer("tdl_cuda_launch", tdl_cuda_launch);
  for (const codegen::LargeData& data : code.needed_data) offer(data.symbol, data.tensor.data.get());
  succeed(jit->getMainJITDylib().define(llvm::orc::absoluteSymbols(std::move(runtime))));
  for (const std::string& object : code.objects)
    succeed(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
  return {jit, succeed(jit->lookup(symbol)).toPtr<void*>()};
}

}  // namespace tdl::cpu
