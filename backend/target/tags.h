#pragma once
#include <map>
#include <string>

namespace tdl {

/// The target that each tag stands for.
const std::map<std::string, std::string>& target_tags();

}  // namespace tdl
