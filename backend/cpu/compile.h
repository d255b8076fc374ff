#pragma once
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/loops/kernel.h"
#include "backend/loops/machine.h"
#include "backend/target/features.h"
#include "backend/target/target.h"

namespace tdl::cpu {

// Where a target has several CPUs, these functions take the best that this machine can run.

/// Throws an Error if LLVM does not know the target's triple, CPUs or features.
void check(const Target& target);

loops::Machine describe(const Target& target);
std::vector<CpuFeature> required_features(const Target& target);

/// An `llvm` target for each of the CPUs, the most capable first.
std::vector<Target> variants(const Target& target);

/// The target whose code runs on every CPU of the same architecture.
Target baseline(const Target& target);

std::string cpu_name(const Target& target);

/// `aarch64` or `x86_64`, or nothing if the architecture is this machine's.
std::string foreign_architecture(const Target& target);
bool is_foreign(const Target& target);

/// Throws an Error if code for `target` could use instructions that this machine lacks.
void require_this_machine(const Target& target);

enum class Output : std::uint8_t { llvm, assembly, object };

/// How hard LLVM works. The least is for tests of very many programs: the same results, from slow code.
enum class Effort : std::uint8_t { full, least };

/// One position-independent module, in which each kernel is a hidden symbol. It needs libm and the
/// functions of runtime/kernel/kernel.h. For machine code, `stack_bytes` gains what each symbol's frames
/// take.
std::string compile(std::span<const loops::Kernel> kernels, const Target& target, Output output,
                    Effort effort = Effort::full, std::map<std::string, std::int64_t>* stack_bytes = nullptr);

/// Lines for `tdl targets`.
std::string describe_this_machine();

std::string llvm_version();

}  // namespace tdl::cpu
