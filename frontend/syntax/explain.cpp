#include "frontend/syntax/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "frontend/suggestions.h"

namespace tdl::frontend::syntax {
namespace {

bool holds(const std::vector<std::string>& expected, std::string_view token) {
  return std::ranges::find(expected, token) != expected.end();
}

bool is_number(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0]));
}

std::string describe(std::string_view text) {
  if (text.empty()) return "the end of the text";
  if (text == "\n") return "the end of the line";
  if (text == "\xC2\xA0") return "a non-breaking space";
  if (text.size() == 1 && std::iscntrl(static_cast<unsigned char>(text[0]))) {
    return fmt::format("the control character 0x{:02X}", text[0]);
  }
  return text.size() > 40 ? "a long word" : fmt::format("`{}`", text);
}

std::string describe(const std::vector<std::string>& expected) {
  if (holds(expected, "INTEGER")) return "an expression";
  if (holds(expected, "NAME")) return holds(expected, "'('") ? "a name or `(`" : "a name";
  if (holds(expected, "'{'")) return "`{`";
  if (expected.empty() || holds(expected, "'}'")) return "the end of the statement";
  if (holds(expected, "')'")) return "`,` or `)`";
  if (holds(expected, "']'")) return "`,` or `]`";
  std::string text;
  for (const std::string& token : expected) {
    if (token.starts_with('\'') && token != "'\n'")
      text += fmt::format("{}`{}`", text.empty() ? "" : " or ", token.substr(1, token.size() - 2));
  }
  return text;
}

/// The tokens around an error.
struct Place {
  std::string_view first;  // of the statement
  std::string_view earlier, before, found, after;
  bool wants_operand;
};

std::string_view symbol_habit(const Place& place) {
  const auto [first, earlier, before, found, after, wants_operand] = place;
  if (found == "^" || after == "^") return "a power is `x ** y`, and an exclusive or is `bit_xor(x, y)`";
  if (found == "&") return "write `a and b` for bools, or `bit_and(a, b)` for integers";
  if (found == "|") return "write `a or b` for bools, or `bit_or(a, b)` for integers";
  if (found == "~" && after == "=") return "inequality is `!=`";
  if (found == "!" || found == "~") return "negation is `not x`";
  if (found == "'") return "strings are in double quotes, and a transpose is `transpose(x)`";
  if (found == "\"") return "this string has no closing quote on its line";
  if (before == "f" && found.starts_with('"')) return "there are no f-strings: write `print(\"x is\", x)`";
  if (found == ":" && first.starts_with('"')) return "there are no dictionaries: use a struct";
  if (found == "?") return "write `if c { a } else { b }`";
  if (found == "\\")
    return "a line continues after an operator or inside brackets; `linalg.solve(a, b)` solves a system";
  if (found == "\xE2\x80\x9C" || found == "\xE2\x80\x9D") return "write a plain `\"`";
  if (found == "\xE2\x88\x92" || found == "\xE2\x80\x93") return "write a plain `-`";
  if (wants_operand && before == found && (found == "<" || found == ">")) {
    return "shifts are `shift_left(x, n)` and `shift_right(x, n)`";
  }
  if (first == found && (found == "//" || found == "/" || found == "%")) return "a comment starts with `#`";
  if (before == "." && (found == "*" || found == "/" || found == "+" || found == "-")) {
    return "operators already work elementwise; in a number, a digit must follow the point";
  }
  if (before == "." && is_number(found)) return "a tuple's element is read with `t[0]`";
  if (found == "." && is_number(after)) return "a number starts with a digit: `0.5`";
  if (found == "->" || (before == "=" && found == ">")) return "a closure is `|x| x * x`";
  if (found == "=" && before == "..") return "a range leaves out its end: write `a..b + 1`";
  if (found == "=" && (first == "if" || first == "while")) return "a comparison is `==`";
  if (found == "=" && first == "for") return "write `for i in 0..n { … }`";
  if (found == ":" && after == "\n") return "a body is in braces: `{ … }`";
  if (found == ":" && first == "for")
    return "a range is `a..b`, and a body is in braces: `for i in 0..n { … }`";
  if (found == ":" && (first == "def" || first == "if" || first == "while"))
    return "a body is in braces: `{ … }`";
  if (found == "," && (first == "let" || first == "var" || first == "for")) {
    return "a tuple needs parentheses: `let (a, b) = (1, 2)`";
  }
  if (found == ",") return "a tuple needs parentheses: `(a, b)`";
  if (found == ";") return "a matrix is a list of rows: `[[1, 2], [3, 4]]`";
  if (found == "if") return "a choice is written `if c { a } else { b }`, and a comprehension has no filter";
  if (found == "for") return "separate several ranges with commas: `[e for i in 0..m, j in 0..n]`";
  if (found == "as") return first == "import" ? "a module keeps its name" : "a cast is `f32(x)`";
  if (found == "is") return "compare with `==` or `!=`";
  if (found == "*" && before == "import") return "list the names to import";
  if (before == "mut") return "a variable is declared with `var`";
  if (earlier == "//") return "a comment starts with `#`, and `//` divides";
  if (found == "{" && !before.empty()) return "a struct's value is written `Name(field=value)`";
  if (found == first && (found == "*" || found == "@" || found == "/" || found == "and" || found == "or")) {
    return "to continue a line, put the operator at its end";
  }
  return "";
}

std::string advice(const Place& place) {
  if (place.first == "return" && place.found == ",") return "a tuple needs parentheses: `return (a, b)`";
  if (place.first == "break" || place.first == "continue")
    return fmt::format("`{}` stands alone, and acts on the innermost loop", place.first);
  for (const std::string_view word : {place.before, place.found, place.first}) {
    if (word == "return" && word == place.first) continue;
    if (const std::string_view habit = keyword_habit(word); !habit.empty()) return std::string(habit);
  }
  if (place.before == "." && is_number(place.earlier))
    return fmt::format("a digit must follow the point: `{}.0`", place.earlier);
  if (const std::string_view habit = symbol_habit(place); !habit.empty()) return std::string(habit);
  if (is_number(place.before) && place.before.end() == place.found.begin() &&
      std::isalpha(static_cast<unsigned char>(place.found.empty() ? ' ' : place.found[0]))) {
    return fmt::format("a product needs its operator: `{} * {}`", place.before, place.found);
  }
  return "";
}

}  // namespace

Diagnostic explain(const Tokens& tokens, std::size_t position, const std::vector<std::string>& expected) {
  const std::vector<Token>& list = tokens.list;
  const auto text = [&](std::size_t at) { return at < list.size() ? list[at].text : std::string_view(); };
  std::size_t first = position;
  while (first > 0 && text(first - 1) != "\n" && text(first - 1) != ";" && text(first - 1) != "{") --first;

  const Place place{text(first),    text(position - 2), text(position - 1),
                    text(position), text(position + 1), holds(expected, "INTEGER")};
  Diagnostic diagnostic{fmt::format("expected {}, but found {}", describe(expected), describe(place.found)),
                        tokens.location(list[position], list[position])};
  if (holds(expected, "NAME") && !place.wants_operand && is_keyword(place.found)) {
    diagnostic.notes.push_back(
        {Note::Kind::help, fmt::format("`{}` is a keyword, so it cannot be a name", place.found)});
  } else if (std::string help = advice(place); !help.empty()) {
    diagnostic.notes.push_back({Note::Kind::help, std::move(help)});
  }
  return diagnostic;
}

}  // namespace tdl::frontend::syntax
