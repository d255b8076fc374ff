#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace tdl {

struct Character {
  char32_t code;
  std::size_t size;  // in bytes
};

/// Nothing unless `text` starts with well-formed UTF-8.
std::optional<Character> first_character(std::string_view text);

/// Has `\xE9` for each byte that is not UTF-8.
std::string as_utf8(std::string_view text);

/// The same, with `<U+202E>` for each character that is unseen, or that changes how its neighbours are shown.
std::string printable(std::string_view text);

}  // namespace tdl
