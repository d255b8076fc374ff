#pragma once
#include <string>
#include <vector>

namespace tdl::cli {

/// Does what the words after `tdl` ask, reports any fault, and returns the exit status.
int run_command_line(const std::vector<std::string>& words);

}  // namespace tdl::cli
