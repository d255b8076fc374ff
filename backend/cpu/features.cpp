#include "backend/cpu/features.h"

namespace tdl::cpu {

// Extensions for cryptography, atomics, 16-bit floats and the system are absent: no kernel can use them.

std::span<const Feature> x86_features() {
  static constexpr Feature features[] = {
      {"sse3", "leaf_1_ecx", 0},          {"ssse3", "leaf_1_ecx", 9},
      {"sse4.1", "leaf_1_ecx", 19},       {"sse4.2", "leaf_1_ecx", 20},
      {"popcnt", "leaf_1_ecx", 23},       {"avx", "leaf_1_ecx", 28},
      {"avx2", "leaf_7_ebx", 5},          {"fma", "leaf_1_ecx", 12},
      {"bmi", "leaf_7_ebx", 3},           {"bmi2", "leaf_7_ebx", 8},
      {"lzcnt", "extended_ecx", 5},       {"movbe", "leaf_1_ecx", 22},
      {"avx512f", "leaf_7_ebx", 16},      {"avx512dq", "leaf_7_ebx", 17},
      {"avx512cd", "leaf_7_ebx", 28},     {"avx512bw", "leaf_7_ebx", 30},
      {"avx512vl", "leaf_7_ebx", 31},     {"avx512vbmi", "leaf_7_ecx", 1},
      {"avx512vbmi2", "leaf_7_ecx", 6},   {"avx512vnni", "leaf_7_ecx", 11},
      {"avx512bitalg", "leaf_7_ecx", 12}, {"avx512vpopcntdq", "leaf_7_ecx", 14},
      {"avx512fp16", "leaf_7_edx", 23},   {"gfni", "leaf_7_ecx", 8},
      {"avxvnni", "leaf_7_1_eax", 4},     {"sse4a", "extended_ecx", 6},
      {"xop", "extended_ecx", 11},        {"fma4", "extended_ecx", 16},
      {"tbm", "extended_ecx", 21},        {"egpr", "leaf_7_1_edx", 21},
  };
  return features;
}

std::span<const Feature> aarch64_features() {
  static constexpr Feature features[] = {
      {"neon", "hwcap", 1},     {"fullfp16", "hwcap", 10}, {"sha3", "hwcap", 17},
      {"dotprod", "hwcap", 20}, {"sve", "hwcap", 22},      {"sve2", "hwcap2", 1},
      {"i8mm", "hwcap2", 13},   {"cssc", "hwcap2", 34},    {"mops", "hwcap2", 43},
  };
  return features;
}

}  // namespace tdl::cpu
