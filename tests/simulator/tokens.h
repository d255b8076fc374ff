#pragma once
#include <string_view>

#include "tests/simulator/memory.h"

namespace tdl::simulator {

/// PTX text as words (names, directives and numbers, with their dots), strings and single marks.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  /// Empty at the end.
  std::string_view peek() const { return token_; }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);

  bool is_at_number() const;
  /// An integer, or the bits of a float.
  Word number();

  int line() const { return line_; }
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  std::string_view rest_, token_;
  int line_ = 1;
};

}  // namespace tdl::simulator
