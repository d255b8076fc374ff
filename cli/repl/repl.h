#pragma once
#include <string>

#include "backend/target/target.h"

namespace tdl::cli {

/// Loads `file`, unless that is empty, then runs the entries on standard input. Returns the exit status.
int run_repl(const Target& target, const std::string& file);

}  // namespace tdl::cli
