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

/// Reads `interp`, or `llvm` with options: `llvm -mcpu=x86-64-v3 -threads=1`. Throws an Error that names the
/// nearest valid word. Whether LLVM knows the CPU is for the back end to say.
Target parse_target(const std::string& text);

/// The one spelling of `target`, which parses back to it.
std::string to_string(const Target& target);

}  // namespace tdl
