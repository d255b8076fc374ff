#include "frontend/syntax/jump_words.h"

#include <TdlParser.h>

#include <algorithm>
#include <span>

namespace tdl::frontend::syntax {
namespace {

using Grammar = tdl_grammar::TdlParser;
using Statement = std::span<Token>;

bool is_among(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

/// Those at the top of the file, each with the token that ends it.
std::vector<Statement> split(std::vector<Token>& tokens) {
  std::vector<Statement> statements;
  auto start = tokens.begin();
  for (auto token = start; token != tokens.end(); ++token) {
    if (token->depth > 0 || !is_among(token->text, {"\n", ";", ""})) continue;
    statements.emplace_back(start, token + 1);
    start = token + 1;
  }
  return statements;
}

/// Whether `word` stands where a name may be bound, and no jump can be, before any of `ends`.
bool binds(Statement statement, std::string_view word, std::initializer_list<std::string_view> ends = {}) {
  for (std::size_t k = 1; k < statement.size() && !is_among(statement[k].text, ends); ++k) {
    if (statement[k].text == word &&
        is_among(statement[k - 1].text, {"let", "var", "def", "struct", "import", "for", "(", ",", "*", "<"}))
      return true;
    if (statement[k].text == word && statement[k - 1].text == "|" &&
        is_among(statement[k + 1].text, {"|", ",", ":", "="}))
      return true;
  }
  return false;
}

bool binds_for_the_file(Statement statement, std::string_view word) {
  if (is_among(statement[0].text, {"let", "var", "import", "from"})) return binds(statement, word, {"="});
  return is_among(statement[0].text, {"def", "export", "struct"}) && binds(statement, word, {"(", "<", "{"});
}

/// Whether `next` starts an operand, and so cannot follow a name.
bool starts_operand(const Token& next) {
  constexpr auto types =
      std::to_array<std::size_t>({Grammar::NAME, Grammar::INTEGER, Grammar::FLOAT, Grammar::IMAGINARY,
                                  Grammar::STRING, Grammar::TRUE, Grammar::FALSE, Grammar::NONE});
  return next.text == "if" || std::ranges::count(types, next.type) > 0;
}

void mark(Statement statement, std::string_view word, std::size_t type, bool is_name) {
  bool is_among_fields = false;
  for (std::size_t k = 0; k + 1 < statement.size(); ++k) {
    if (is_among(statement[k].text, {"struct", "}"})) is_among_fields = statement[k].text == "struct";
    const bool starts_statement = k == 0 || is_among(statement[k - 1].text, {"{", "\n", ";"});
    if (statement[k].text == word && starts_statement && !is_among_fields &&
        (!is_name || starts_operand(statement[k + 1])))
      statement[k].type = type;
  }
}

}  // namespace

void mark_jump_words(std::vector<Token>& tokens, const std::function<bool(std::string_view)>& is_outer) {
  constexpr auto keywords = std::to_array<std::pair<std::string_view, std::size_t>>(
      {{"break", Grammar::BREAK}, {"continue", Grammar::CONTINUE}, {"return", Grammar::RETURN}});
  for (const auto& [word, type] : keywords) {
    if (std::ranges::find(tokens, word, &Token::text) == tokens.end()) continue;
    const std::vector<Statement> statements = split(tokens);
    const bool is_global = (is_outer && is_outer(word)) || std::ranges::any_of(statements, [&](auto s) {
                             return binds_for_the_file(s, word);
                           });
    for (const Statement statement : statements)
      mark(statement, word, type, is_global || binds(statement, word));
  }
}

}  // namespace tdl::frontend::syntax
