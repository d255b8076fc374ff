#pragma once
#include "backend/cpu/executable.h"
#include "backend/cuda/lower.h"
#include "runtime/cuda/device.h"

namespace tdl::cuda {

/// The GPU that this process would use. Throws an Error that says why if there is none.
tdl_cuda_properties this_gpu();

/// `gpu` for code that runs on `this_gpu`, which must be able to run it.
Target::Gpu for_this_gpu(Target::Gpu gpu);

/// Stands in for tdl_cuda_run.
using Runner = std::function<int(tdl_kernel*, tdl_call&, std::span<const tdl_cuda_argument>)>;

/// Loads a program that was lowered from `function` to run in this process. Each run copies its arguments to
/// the GPU and its results back, and throws an Error if there is no GPU.
cpu::Executable make_executable(ir::Function function, Program program, const Target& target,
                                Runner runner = {});

}  // namespace tdl::cuda
