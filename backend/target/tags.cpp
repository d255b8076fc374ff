#include "backend/target/tags.h"

#include <fmt/core.h>

#include "base/text.h"

namespace tdl {
namespace {

struct Family {
  const char* vendor;
  const char* products;
  const char* target;
};

constexpr Family families[] = {
    {"nvidia", "nvidia-v100 nvidia-titan-v quadro-gv100", "cuda -arch=sm_70"},
    {"nvidia",
     "nvidia-t4 nvidia-titan-rtx geforce-rtx-2060 geforce-rtx-2070 geforce-rtx-2080 geforce-rtx-2080-ti "
     "quadro-rtx-4000 quadro-rtx-5000 quadro-rtx-6000 quadro-rtx-8000",
     "cuda -arch=sm_75"},
    {"nvidia", "nvidia-a30 nvidia-a100", "cuda -arch=sm_80"},
    {"nvidia",
     "nvidia-a2 nvidia-a10 nvidia-a10g nvidia-a16 nvidia-a40 rtx-a6000 geforce-rtx-3060 geforce-rtx-3070 "
     "geforce-rtx-3070-ti geforce-rtx-3080 geforce-rtx-3080-ti geforce-rtx-3090 geforce-rtx-3090-ti",
     "cuda -arch=sm_86"},
    {"nvidia", "geforce-rtx-4090", "cuda -arch=sm_89"},
    {"nvidia", "nvidia-h100", "cuda -arch=sm_90"},
    {"nvidia", "nvidia-b100", "cuda -arch=sm_100"},
    {"nvidia", "geforce-rtx-5060-ti", "cuda -arch=sm_120"},
    {"nvidia", "jetson-agx-xavier", "cuda -arch=sm_72 -host='llvm -mtriple=aarch64-linux-gnu -mcpu=carmel'"},
    {"nvidia", "jetson-orin-nano jetson-agx-orin-32gb jetson-agx-orin-64gb",
     "cuda -arch=sm_87 -host='llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a78'"},
    {"raspberry-pi", "4b-aarch64", "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72"},
};

}  // namespace

const std::map<std::string, std::string>& target_tags() {
  static const auto tags = [] {
    std::map<std::string, std::string> all;
    for (const Family& family : families) {
      for (const std::string& product : split(family.products, " "))
        all[fmt::format("{}/{}", family.vendor, product)] = family.target;
    }
    return all;
  }();
  return tags;
}

}  // namespace tdl
