#pragma once
#include <string>

#include "backend/library/interface.h"
#include "backend/library/library.h"

namespace tdl::library {

/// The C source of the library's functions, which check their arguments and call the kernels. It includes
/// the library's header as "interface.h", and runtime/bridge/entry.h.
std::string write_entries(const Interface& interface, const Exports& exports);

/// Whether it prints, saves, plots or shows progress.
bool has_effects(const loops::Kernel& kernel);

}  // namespace tdl::library
