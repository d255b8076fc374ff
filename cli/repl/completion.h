#pragma once
#include <string>
#include <vector>

#include "cli/repl/line_source.h"
#include "frontend/session.h"

namespace tdl::cli {

/// Completes the command, path or name that `line` ends in. `commands` start with their colons.
Completions complete(const std::string& line, const frontend::Session& session,
                     const std::vector<std::string>& commands);

}  // namespace tdl::cli
