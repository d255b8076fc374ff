#pragma once
#include <string_view>

#include "backend/loops/machine.h"

namespace tdl::cpu {

/// The caches of the processor that LLVM names `cpu`. One that is not listed, such as `x86-64-v3`, gets sizes
/// that suit most.
loops::Machine machine_of_family(std::string_view cpu);

}  // namespace tdl::cpu
