#include "backend/cuda/executable.h"

#include "runtime/cuda/device.h"

namespace tdl::cuda {

cpu::Executable make_executable(ir::Function function, Program program, const Target& target) {
  // The runtime knows the program by the address of its text, so that outlives the module.
  const Tensor text = program.ptx;
  const std::shared_ptr<const char> module(text.as<char>(),
                                           [text](const char* ptx) { tdl_cuda_unload(ptx); });
  const auto invoke = [module](tdl_kernel* kernel, tdl_call& call, std::span<const Tensor> arguments,
                               std::span<const Tensor> results) {
    std::vector<tdl_cuda_argument> described;
    const auto describe = [&](const Tensor& tensor, tdl_cuda_role role) {
      described.push_back(
          {tensor.data.get(), tensor.data ? static_cast<std::int64_t>(tensor.bytes()) : 0, role});
    };
    for (const Tensor& argument : arguments)
      describe(argument, argument.shape.empty() ? TDL_CUDA_SCALAR : TDL_CUDA_INPUT);
    for (const Tensor& result : results) describe(result, TDL_CUDA_RESULT);
    const int status = tdl_cuda_run(kernel, &call, described.data(), std::ssize(described), nullptr, 1);
    if (status == TDL_DEVICE_FAILED) throw Error(tdl_cuda_error());
    return status;
  };
  return {std::move(function), std::move(program.host), cpu_target(target), cpu::Effort::full, invoke};
}

}  // namespace tdl::cuda
