#include "backend/cuda/executable.h"

#include <fmt/core.h>

#include "backend/cuda/ptx/ptx.h"

namespace tdl::cuda {

tdl_cuda_properties this_gpu() {
  tdl_cuda_properties device{};
  if (tdl_cuda_describe(nullptr, &device) == TDL_OK) return device;
  throw Error(tdl_cuda_error(), {}, {{Note::Kind::help, "--target llvm runs on the CPU"}});
}

Target::Gpu for_this_gpu(Target::Gpu gpu) {
  constexpr int oldest = 70, oldest_with_tf32 = 80;
  const tdl_cuda_properties device = this_gpu();
  const int needed = std::max(gpu.architecture, gpu.tf32 ? oldest_with_tf32 : oldest);
  if (device.architecture < needed)
    throw Error(fmt::format("this target needs a GPU of sm_{} or later, and {} is sm_{}", needed, device.name,
                            device.architecture));
  gpu.architecture = std::min(architecture_of(gpu), device.architecture);
  return gpu;
}

cpu::Executable make_executable(ir::Function function, Program program, const Target& target, Runner runner) {
  // The runtime knows the program by the address of its text, so that outlives the module.
  const Tensor text = program.ptx;
  const std::shared_ptr<const char> module(text.as<char>(),
                                           [text](const char* ptx) { tdl_cuda_unload(ptx); });
  const auto invoke = [module, runner = std::move(runner)](tdl_kernel* kernel, tdl_call& call,
                                                           std::span<const Tensor> arguments,
                                                           std::span<const Tensor> results) {
    std::vector<tdl_cuda_argument> described;
    const auto describe = [&](const Tensor& tensor, tdl_cuda_role role) {
      described.push_back(
          {tensor.data.get(), tensor.data ? static_cast<std::int64_t>(tensor.bytes()) : 0, role});
    };
    for (const Tensor& argument : arguments)
      describe(argument, argument.shape.empty() ? TDL_CUDA_SCALAR : TDL_CUDA_INPUT);
    for (const Tensor& result : results) describe(result, TDL_CUDA_RESULT);
    const int status = runner
                           ? runner(kernel, call, described)
                           : tdl_cuda_run(kernel, &call, described.data(), std::ssize(described), nullptr, 1);
    if (status == TDL_DEVICE_FAILED) throw Error(tdl_cuda_error());
    return status;
  };
  return {std::move(function), std::move(program.host), cpu_target(target), cpu::Effort::full, invoke};
}

}  // namespace tdl::cuda
