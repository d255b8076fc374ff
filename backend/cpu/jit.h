#pragma once
#include <memory>
#include <string>

#include "backend/cpu/compile.h"

namespace tdl::cpu {

/// Links the code into this process and returns the address of `symbol`, which keeps the code loaded.
std::shared_ptr<void> load(const MachineCode& code, const std::string& symbol);

}  // namespace tdl::cpu
