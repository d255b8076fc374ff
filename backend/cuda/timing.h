#pragma once
#include <functional>
#include <string>

#include "backend/cuda/lower.h"
#include "base/host.h"

namespace tdl::cuda {

struct Timing {
  std::string device;
  std::int64_t temporary_bytes = 0;
  /// Of a program that was lowered to time its kernels: for each effect site, the launch before it, over all
  /// calls.
  std::vector<double> seconds;
};

/// Calls a program on arguments that stay on the GPU. `called` gets the time of each call, by the device's
/// events, and returns whether to make another.
Timing time_calls(const ir::Function& function, const Program& program, const Target& target,
                  const std::vector<Tensor>& arguments, const Host& host,
                  const std::function<bool(double)>& called);

}  // namespace tdl::cuda
