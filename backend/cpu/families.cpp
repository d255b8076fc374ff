#include "backend/cpu/families.h"

#include <algorithm>
#include <array>

namespace tdl::cpu {
namespace {

struct Family {
  std::array<std::string_view, 4> names;
  std::int64_t level1_kilobytes;  // the data caches of one core, as the makers give them
  std::int64_t level2_kilobytes;
  bool has_slow_masked_loads = false;  // as measured on a stencil
};

constexpr Family families[] = {
    {{"znver1"}, 32, 512, true},
    {{"znver2", "znver3"}, 32, 512},
    {{"znver4"}, 32, 1024},
    {{"znver5"}, 48, 1024},
    {{"ivybridge", "haswell", "broadwell", "skylake"}, 32, 256},
    {{"skylake-avx512", "cascadelake", "cooperlake"}, 32, 1024},
    {{"icelake-client", "rocketlake"}, 48, 512},
    {{"icelake-server", "tigerlake", "alderlake"}, 48, 1280},
    {{"sapphirerapids", "emeraldrapids", "graniterapids"}, 48, 2048},
    {{"neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2"}, 64, 1024},
};

}  // namespace

loops::Machine machine_of_family(std::string_view cpu) {
  for (const Family& family : families) {
    if (!cpu.empty() && std::ranges::count(family.names, cpu) > 0)
      return {.level1_bytes = family.level1_kilobytes << 10,
              .level2_bytes = family.level2_kilobytes << 10,
              .has_slow_masked_loads = family.has_slow_masked_loads};
  }
  return {};
}

}  // namespace tdl::cpu
