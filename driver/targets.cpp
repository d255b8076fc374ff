#include "driver/targets.h"

#include <fmt/core.h>

#include <thread>

#include "backend/cpu/compile.h"

namespace tdl::driver {

std::string describe_targets() {
  return fmt::format("{}\nThis machine:\n{}  threads   {}\n", list_targets(), cpu::describe_this_machine(),
                     std::thread::hardware_concurrency());
}

std::string canonical_target(const std::string& text) {
  const Target target = parse_target(text);
  cpu::check(target);
  return to_string(target);
}

}  // namespace tdl::driver
