#pragma once
#include <string>
#include <vector>

namespace tdl::library {

/// Runs the tool that the environment `variable` names, or else `otherwise`, without a shell: the value is
/// only split at spaces, as in CC="ccache gcc". If it fails, throws an Error with what it wrote to
/// `log_path`.
void run_tool(const char* variable, const std::string& otherwise, const std::vector<std::string>& arguments,
              const std::string& log_path);

}  // namespace tdl::library
