#pragma once
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace tdl::frontend::syntax {

struct Token {
  std::size_t type = 0;  // the grammar's number for it
  std::string_view text;
  std::size_t depth = 0;  // the brackets open before it
};

/// The tokens that the parser sees: newlines remain only where they can end a statement.
struct Tokens {
  std::shared_ptr<const SourceFile> file;
  std::vector<Token> list;  // the last is the end of the text, and is empty
  std::optional<Token> unclosed;
  bool ends_in_operator = false;

  Location location(const Token& first, const Token& last) const;
};

/// Throws if a bracket closes the wrong one, or the text is past a limit on nesting or length.
Tokens tokenise(const Location& range);

}  // namespace tdl::frontend::syntax
