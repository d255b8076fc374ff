#pragma once
#include <string>
#include <vector>

#include "cli/repl/line_source.h"
#include "frontend/session.h"

namespace tdl::cli {

/// The sorted public names of a module of the standard library, or none if there is no such module.
std::vector<std::string> member_names(const std::string& module);

/// Completes the command, path or name that `line` ends in. `commands` start with their colons.
Completions complete(const std::string& line, const frontend::Session& session,
                     const std::vector<std::string>& commands);

}  // namespace tdl::cli
