#include "frontend/syntax/tree.h"

#include <algorithm>
#include <array>

namespace tdl::frontend::syntax {
namespace {

constexpr std::array<std::string_view, 20> spellings{"+",  "-",      "*",   "/",  "//",  "%", "**",
                                                     "@",  "==",     "!=",  "<",  "<=",  ">", ">=",
                                                     "in", "not in", "and", "or", "not", "-"};

}  // namespace

std::string_view spelling(Operator op) { return spellings[static_cast<std::size_t>(op)]; }

Operator binary_operator(std::string_view text) {
  return static_cast<Operator>(std::ranges::find(spellings, text) - spellings.begin());
}

bool always_jumps(const Node& statement) {
  if (!statement || statement->jumps.none()) return false;
  if (const auto* block = statement->as<Block>()) return std::ranges::any_of(block->statements, always_jumps);
  if (const auto* choice = statement->as<If>())
    return always_jumps(choice->if_true) && always_jumps(choice->if_false);
  return statement->as<Jump>() != nullptr;
}

std::string_view text_of(const Location& location) {
  return std::string_view(location.file->text).substr(location.begin, location.end - location.begin);
}

std::string excerpt(const Location& location) {
  constexpr std::size_t longest = 60;
  const std::string_view text = text_of(location);
  return text.size() > longest || text.find('\n') != std::string_view::npos ? "…" : std::string(text);
}

}  // namespace tdl::frontend::syntax
