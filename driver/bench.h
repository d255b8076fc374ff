#pragma once
#include <string>

#include "backend/target/target.h"
#include "frontend/program.h"

namespace tdl::driver {

/// Three digits, and the unit that suits them.
std::string duration_text(double seconds);

/// Times the function `name` and returns the report. Float parameters that `arguments` leaves out get random
/// values. Effects are not performed. With `profile`, it also times each kernel.
std::string benchmark(const frontend::Program& program, const std::string& name,
                      const std::vector<frontend::Argument>& arguments, const Target& target, bool profile);

}  // namespace tdl::driver
