#pragma once
#include <string>

#include "ir/function.h"

namespace tdl::ir {

/// A complete TDL program that defines `function`, under its name and with its signature, and the structs
/// that it needs. Parsing it gives a function that means the same.
std::string print(const Function& function);

}  // namespace tdl::ir
