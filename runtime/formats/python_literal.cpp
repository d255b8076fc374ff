#include "runtime/formats/python_literal.h"

#include <algorithm>
#include <charconv>

#include "base/diagnostic.h"

namespace tdl::runtime {
namespace {

using Kind = PythonLiteral::Kind;

void append_utf8(std::string& text, std::uint32_t code) {
  const unsigned tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((tail == 0 ? 0U : 0xFF80U >> tail) | code >> (6 * tail));
  for (unsigned k = tail; k-- > 0;) text += static_cast<char>(0x80U | (code >> (6 * k) & 0x3FU));
}

class Parser {
 public:
  Parser(std::string_view text, bool is_latin1) : rest_(text), is_latin1_(is_latin1) {}

  PythonLiteral value(int depth) {
    constexpr int deepest = 64;
    require(depth < deepest);
    if (rest_.starts_with("u'")) rest_.remove_prefix(1);  // Python 2
    const std::size_t word = std::min(rest_.find_first_of(" \t\r\n,:()[]{}'\""), rest_.size());
    if (word > 0) return {Kind::word, std::string(take(word))};
    switch (const char first = take(1)[0]) {
      case '(': return group(Kind::tuple, ')', depth);
      case '[': return group(Kind::list, ']', depth);
      case '{': return group(Kind::dictionary, '}', depth);
      default: require(first == '\'' || first == '"'); return {Kind::string, string(first)};
    }
  }

 private:
  static void require(bool holds) {
    if (!holds) throw Error("its header is malformed");
  }

  std::string_view take(std::size_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  PythonLiteral group(Kind kind, char closer, int depth) {
    PythonLiteral group{kind};
    while (true) {
      take(rest_.find_first_not_of(" \t\r\n,:"));
      if (rest_.starts_with(closer)) break;
      group.items.push_back(value(depth + 1));
    }
    take(1);
    return group;
  }

  std::string string(char quote) {
    std::string text;
    for (char byte = 0; (byte = take(1)[0]) != quote;) {
      if (byte == '\\') {
        append_utf8(text, escape());
      } else if (is_latin1_) {
        append_utf8(text, static_cast<unsigned char>(byte));
      } else {
        text += byte;
      }
    }
    return text;
  }

  std::uint32_t escape() {
    const char letter = take(1)[0];
    if (const std::size_t k = std::string_view("tnr").find(letter); k != std::string_view::npos)
      return "\t\n\r"[k];
    const std::size_t k = std::string_view("xuU").find(letter);
    if (k == std::string_view::npos) return static_cast<unsigned char>(letter);
    const std::string_view digits = take(std::size_t{2} << k);
    std::uint32_t code = 0;
    require(std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end() && code <= 0x10FFFF);
    return code;
  }

  std::string_view rest_;
  bool is_latin1_;
};

}  // namespace

PythonLiteral parse_python_literal(std::string_view text, bool is_latin1) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return Parser(text, is_latin1).value(0);
}

}  // namespace tdl::runtime
