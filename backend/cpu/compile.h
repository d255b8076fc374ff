#pragma once
#include <cstdint>
#include <span>
#include <string>

#include "backend/loops/kernel.h"
#include "backend/loops/machine.h"
#include "backend/target/target.h"

namespace tdl::cpu {

/// Throws an Error if LLVM does not know the target's triple, CPU or features.
loops::Machine describe(const Target& target);

/// Throws an Error if code for `target` could use instructions that this machine lacks.
void require_this_machine(const Target& target);

enum class Output : std::uint8_t { llvm, assembly, object };

/// One position-independent module, in which each kernel is a hidden symbol. It needs libm and the
/// functions of runtime/kernel/kernel.h.
std::string compile(std::span<const loops::Kernel> kernels, const Target& target, Output output);

std::string llvm_version();

}  // namespace tdl::cpu
