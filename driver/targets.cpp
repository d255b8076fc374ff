#include "driver/targets.h"

#include <fmt/core.h>

#include <thread>

#include "backend/cpu/machines.h"
#include "runtime/cuda/device.h"

namespace tdl::driver {

std::string describe_targets() {
  tdl_cuda_properties device{};
  const std::string gpu = tdl_cuda_describe(nullptr, &device) == 0
                              ? fmt::format("cuda -arch=sm_{}: {}", device.architecture, device.name)
                              : fmt::format("none: {}", tdl_cuda_error());
  return fmt::format("{}\nThis machine:\n{}  threads   {}\n  GPU       {}\n", list_targets(),
                     cpu::describe_this_machine(), std::thread::hardware_concurrency(), gpu);
}

std::string canonical_target(const std::string& text) {
  const Target target = parse_target(text);
  cpu::check(target);
  return to_string(target);
}

}  // namespace tdl::driver
