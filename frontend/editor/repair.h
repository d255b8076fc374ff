#pragma once
#include <string>

namespace tdl::frontend {

/// The text with as little blanked out as lets it parse: a line if that will do, else a body, else a
/// definition. What is left has not moved.
std::string repaired(const std::string& text);

/// The text without the definition or import that holds `offset`.
std::string without_definition(std::string text, std::size_t offset);

}  // namespace tdl::frontend
