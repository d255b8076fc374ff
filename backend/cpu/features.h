#pragma once
#include <cstdint>
#include <span>
#include <string_view>

namespace tdl::cpu {

/// An extension that generated code could use, and the bit by which a running program learns of it.
struct Feature {
  std::string_view name;  // LLVM's
  std::string_view word;  // of runtime/bridge/processor.h
  int bit;
};

std::span<const Feature> x86_features();
std::span<const Feature> aarch64_features();

}  // namespace tdl::cpu
