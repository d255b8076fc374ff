#pragma once
#include "backend/cpu/executable.h"
#include "backend/cuda/lower.h"

namespace tdl::cuda {

/// Loads a program that was lowered from `function` to run in this process. Each run copies its arguments to
/// the GPU and its results back, and throws an Error if there is no GPU.
cpu::Executable make_executable(ir::Function function, Program program, const Target& target);

}  // namespace tdl::cuda
