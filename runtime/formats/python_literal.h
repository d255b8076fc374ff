#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tdl::runtime {

/// A value as Python's `repr` writes it, which is how the header of a .npy file is written.
struct PythonLiteral {
  enum class Kind : std::uint8_t { word, string, tuple, list, dictionary };
  Kind kind = Kind::word;
  std::string text;                  // of a string, or of a word such as `True` or `-3`
  std::vector<PythonLiteral> items;  // a dictionary's keys and values alternate
};

/// Strings come out as UTF-8. Throws an Error if the text is malformed.
PythonLiteral parse_python_literal(std::string_view text, bool is_latin1);

}  // namespace tdl::runtime
