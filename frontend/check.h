#pragma once
#include "frontend/modules.h"

namespace tdl::frontend {

/// Checks all that can be checked where it is defined, in the last of the user's modules and those that it
/// imports, and throws all the independent errors together.
void check_modules(Modules& modules);

/// Whether the user's code in `module` can use `name` without binding it.
bool is_global(Modules& modules, const Module& module, std::string_view name);

}  // namespace tdl::frontend
