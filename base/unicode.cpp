#include "base/unicode.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tdl {
namespace {

/// The joiners U+200C and U+200D are not here, since some scripts and emoji are spelt with them.
constexpr std::array<std::pair<char32_t, char32_t>, 10> unseen_ranges{{
    {0x00, 0x1F},        // controls
    {0x7F, 0x9F},        // more controls
    {0x061C, 0x061C},    // the Arabic letter mark
    {0x200B, 0x200B},    // the space of no width
    {0x200E, 0x200F},    // marks of direction
    {0x2028, 0x202E},    // line separators, embeddings and overrides
    {0x2060, 0x206F},    // invisible operators and isolates
    {0xFEFF, 0xFEFF},    // the byte-order mark
    {0xFFFE, 0xFFFF},    // not characters
    {0xE0000, 0xE007F},  // tags
}};

bool is_unseen(char32_t code) {
  return std::ranges::any_of(unseen_ranges,
                             [&](const auto& range) { return range.first <= code && code <= range.second; });
}

std::string escaped(std::string_view text, bool escapes_unseen) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Character> character = first_character(text);
    if (!character) {
      result += fmt::format("\\x{:02X}", static_cast<unsigned char>(text[0]));
    } else if (escapes_unseen && is_unseen(character->code)) {
      result += fmt::format("<U+{:04X}>", static_cast<unsigned>(character->code));
    } else {
      result += text.substr(0, character->size);
    }
    text.remove_prefix(character ? character->size : 1);
  }
  return result;
}

}  // namespace

std::optional<Character> first_character(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return Character{lead, 1};
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80U) return std::nullopt;
    code = (code << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  if (code < least[size] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return std::nullopt;
  return Character{code, size};
}

std::string as_utf8(std::string_view text) { return escaped(text, false); }

std::string printable(std::string_view text) { return escaped(text, true); }

}  // namespace tdl
