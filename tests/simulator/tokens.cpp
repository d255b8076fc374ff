#include "tests/simulator/tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

namespace tdl::simulator {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$' ||
         letter == '%' || letter == '.';
}

}  // namespace

std::string_view Tokens::next() {
  while (!rest_.empty()) {
    if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
      line_ += rest_[0] == '\n' ? 1 : 0;
      rest_.remove_prefix(1);
    } else {
      break;
    }
  }
  std::size_t length = std::ranges::find_if_not(rest_, is_in_word) - rest_.begin();
  if (length == 0) length = rest_.starts_with('"') ? rest_.find('"', 1) + 1 : 1;
  const std::string_view token = rest_.substr(0, std::max<std::size_t>(length, 1));
  rest_.remove_prefix(token.size());
  return std::exchange(token_, token);
}

bool Tokens::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!accept(token)) refuse(fmt::format("expected `{}`, not `{}`", token, token_));
}

bool Tokens::is_at_number() const {
  return token_ == "-" || (!token_.empty() && std::isdigit(static_cast<unsigned char>(token_[0])) != 0);
}

Word Tokens::number() {
  if (accept("-")) return -number();
  std::string_view digits = token_;
  const bool is_hexadecimal = digits.size() > 2 && digits[0] == '0' && std::isalpha(digits[1]) != 0;
  if (is_hexadecimal) digits.remove_prefix(2);
  if (digits.ends_with('U')) digits.remove_suffix(1);
  Word value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, is_hexadecimal ? 16 : 10);
  if (error != std::errc() || end != digits.end()) refuse(fmt::format("expected a number, not `{}`", token_));
  next();
  return value;
}

void Tokens::refuse(const std::string& reason) const {
  throw Failure{CUDA_ERROR_INVALID_PTX, fmt::format("PTX line {}: {}", line_, reason)};
}

}  // namespace tdl::simulator
