#pragma once
#include <cstdint>
#include <map>
#include <string>

#include "ir/function.h"

namespace tdl::ir {

/// Replaces the named size variables by constants and drops them from the parameters. Other names are
/// ignored. The variables that remain get typical values from the parameters' shapes.
Function specialise(const Function& function, const std::map<std::string, std::int64_t>& sizes);

}  // namespace tdl::ir
