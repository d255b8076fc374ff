#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "backend/loops/kernel.h"

namespace tdl::codegen {

/// One function of machine code: a kernel's body, or the block of an `outline` or a `parallel`. It refers to
/// nothing by its place in the kernel, so two with the same `symbol` are interchangeable, in any program.
struct Part {
  const loops::Kernel* kernel = nullptr;
  const loops::Instruction* caller = nullptr;        // null for the body
  std::string symbol;                                // for the body, the kernel's
  std::string digest;                                // of all that its code depends on
  std::vector<const loops::Instruction*> constants;  // from outside it, which it makes again
  std::vector<loops::Id> inputs;                     // the other values from outside
  /// The numbers of its fault and effect sites, and those of its callees, in order. Its code has only their
  /// positions here, and is given the table.
  std::vector<std::int32_t> sites;
  std::vector<Part> callees;  // in order
  std::int64_t length = 0;    // in instructions, without the callees'

  const loops::Block& block() const { return caller == nullptr ? kernel->body : caller->blocks[0]; }
};

/// A constant tensor too large to be repeated in each part that reads it.
struct LargeData {
  std::string symbol;
  Tensor tensor;
};

/// Some kernels, cut into parts. It points into them.
class Parts {
 public:
  /// `setting` stands for whatever else decides the machine code.
  Parts(std::span<const loops::Kernel> kernels, const std::string& setting);

  /// One of each, callees first.
  std::vector<const Part*> distinct() const;
  /// Null if it is small.
  const LargeData* find(const Tensor& data) const;

  std::vector<Part> bodies;
  std::vector<LargeData> large_data;
};

/// 32 hexadecimal digits.
std::string digest_of(std::string_view bytes);

}  // namespace tdl::codegen
