#pragma once
#include <string>
#include <vector>

#include "backend/library/interface.h"

namespace tdl::library {

/// The library's header, for C99 and C++. `link_advice` ends its opening comment.
std::string write_header(const Interface& interface, const std::vector<ir::Function>& functions,
                         const std::string& link_advice);

}  // namespace tdl::library
