#pragma once
#include <string>

#include "backend/library/exports.h"
#include "backend/library/interface.h"

namespace tdl::library {

/// The JSON that `NAME_tdl_describe` gives, as docs/c-interface.md defines it.
std::string write_description(const Interface& interface, const Exports& exports);

}  // namespace tdl::library
