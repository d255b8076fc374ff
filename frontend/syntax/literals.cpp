#include "frontend/syntax/literals.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "frontend/suggestions.h"
#include "frontend/syntax/tree.h"

namespace tdl::frontend::syntax {
namespace {

std::string digits_of(const Location& location) {
  std::string digits(text_of(location));
  std::erase(digits, '_');
  return digits;
}

}  // namespace

Scalar integer_literal(const Location& location, bool is_negated) {
  const std::string digits = digits_of(location);
  const bool is_hexadecimal = digits.find_first_of("xX") == 1;
  std::uint64_t value = 0;
  const auto result = std::from_chars(digits.data() + (is_hexadecimal ? 2 : 0), digits.data() + digits.size(),
                                      value, is_hexadecimal ? 16 : 10);
  const std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  if (result.ec != std::errc() || value > largest + (is_negated ? 1 : 0)) {
    throw Error(fmt::format("{} does not fit in i64", excerpt(location)), location,
                help(is_hexadecimal ? "" : "a float has a point or an exponent: `1e20`"));
  }
  return Scalar::from_integer(ElementType::i64, static_cast<std::int64_t>(value));
}

Scalar float_literal(const Location& location) {
  const double value = std::strtod(digits_of(location).c_str(), nullptr);
  if (std::isinf(value)) {
    throw Error(fmt::format("{} does not fit in f64", excerpt(location)), location,
                help("infinity is `inf`"));
  }
  return Scalar::from_float(ElementType::f64, value);
}

std::string string_literal(const Location& location) {
  constexpr std::string_view escapes = "\"\\nrt";
  constexpr std::string_view meanings = "\"\\\n\r\t";
  const std::string_view quoted = text_of(location);
  std::string text;
  for (std::uint32_t k = 1; k + 1 < quoted.size(); ++k) {
    if (quoted[k] != '\\') {
      text += quoted[k];
      continue;
    }
    const std::size_t escape = escapes.find(quoted[++k]);
    if (escape == std::string_view::npos) {
      throw Error("unknown escape in a string", {location.file, location.begin + k - 1, location.begin + k},
                  help(R"(the escapes are \" \\ \n \r and \t)"));
    }
    text += meanings[escape];
  }
  return text;
}

}  // namespace tdl::frontend::syntax
