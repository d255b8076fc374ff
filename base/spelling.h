#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace tdl {

/// The candidate that `name` is most likely a misspelling of, if any is close enough.
std::optional<std::string> nearest_name(std::string_view name, const std::vector<std::string>& candidates);

/// `help: did you mean …?`, or nothing if no candidate is close enough.
std::vector<Note> suggest_nearest(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace tdl
