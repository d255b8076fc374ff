#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace tdl {

std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// The non-empty pieces between any of the `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);

/// Without the white space at its ends.
std::string trimmed(std::string_view text);

}  // namespace tdl
