#pragma once
#include <cstdint>
#include <string>

namespace tdl {

/// Where a program runs.
struct Target {
  enum class Kind : std::uint8_t { interp, llvm };
  Kind kind = Kind::llvm;
  std::string triple;    // empty for this machine's
  std::string cpu;       // empty for this machine's, or with a triple for its generic one
  std::string features;  // `+avx2,-fma`
  int threads = 0;       // 0 for OpenMP's default

  bool operator==(const Target&) const = default;
};

}  // namespace tdl
