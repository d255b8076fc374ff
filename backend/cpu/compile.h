#pragma once
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/codegen/parts.h"
#include "backend/cpu/machines.h"

namespace tdl::cpu {

/// How hard LLVM works. The least is for tests of very many programs: the same results, from slow code.
enum class Effort : std::uint8_t { full, least };

struct MachineCode {
  /// Position-independent, with a hidden symbol for each kernel. They need libm and the functions of
  /// runtime/kernel/kernel.h.
  std::vector<std::string> objects;
  std::vector<codegen::LargeData> needed_data;      // in this process; a library's is in its objects
  std::map<std::string, std::int64_t> stack_bytes;  // what each kernel's frames take, by its symbol
};

/// Takes what it can from the cache, and makes the rest on all processors. The result depends on neither.
MachineCode compile(std::span<const loops::Kernel> kernels, const Target& target,
                    Effort effort = Effort::full);

enum class Listing : std::uint8_t { llvm, assembly };

/// The same code as the text of one module.
std::string list(std::span<const loops::Kernel> kernels, const Target& target, Listing listing);

}  // namespace tdl::cpu
