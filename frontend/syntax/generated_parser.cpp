#include "frontend/syntax/generated_parser.h"

#include <fmt/core.h>

#include "frontend/limits.h"
#include "frontend/syntax/explain.h"
#include "frontend/syntax/jump_words.h"

namespace tdl::frontend::syntax {
namespace {

/// Throws at the first error instead of repairing it.
class StopAtError : public antlr4::DefaultErrorStrategy {
 public:
  explicit StopAtError(const Tokens& tokens) : tokens_(tokens) {}

  void sync(antlr4::Parser* /*parser*/) override {}
  antlr4::Token* recoverInline(antlr4::Parser* parser) override {
    fail(parser, parser->getCurrentToken(), parser->getExpectedTokens());
  }
  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& error) override {
    fail(parser, error.getOffendingToken(), error.getExpectedTokens());
  }

 private:
  [[noreturn]] void fail(antlr4::Parser* parser, antlr4::Token* found,
                         const antlr4::misc::IntervalSet& types) {
    std::vector<std::string> expected;
    for (const auto type : types.toList()) {
      if (type > 0)
        expected.push_back(parser->getVocabulary().getDisplayName(static_cast<std::size_t>(type)));
    }
    throw Error({explain(tokens_, found->getTokenIndex(), expected)});
  }

  const Tokens& tokens_;
};

bool ends_statement(const Token& token) {
  return token.text.empty() || token.text == "\n" || token.text == ";";
}

}  // namespace

void for_each_statement(Tokens& tokens, const std::function<bool(std::string_view)>& is_outer,
                        const std::function<void(Grammar::StatementContext&)>& visit) {
  if (const std::optional<Token>& opener = tokens.unclosed) {
    throw Error(fmt::format("this `{}` is never closed", opener->text), tokens.location(*opener, *opener));
  }
  mark_jump_words(tokens.list, is_outer);
  std::vector<std::unique_ptr<antlr4::Token>> generated;
  for (const Token& token : tokens.list)
    generated.push_back(std::make_unique<antlr4::CommonToken>(token.type));
  antlr4::ListTokenSource source(std::move(generated));
  antlr4::CommonTokenStream stream(&source);
  stream.fill();
  Grammar parser(&stream);
  parser.removeErrorListeners();
  parser.setErrorHandler(std::make_shared<StopAtError>(tokens));
  parser.getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(
      antlr4::atn::PredictionMode::SLL);

  std::vector<Diagnostic> errors;
  for (std::size_t next = 0; next < tokens.list.size() && errors.size() < limits::reported_errors; ++next) {
    if (ends_statement(tokens.list[next])) continue;
    try {
      parser.reset();  // frees the last statement's tree
      stream.seek(next);
      Grammar::StatementContext* statement = parser.statement();
      next = stream.index();
      if (!ends_statement(tokens.list[next])) throw Error({explain(tokens, next, {})});
      visit(*statement);
    } catch (const Error& error) {
      errors.push_back(error.diagnostics.front());
      next = stream.index();
      while (tokens.list[next].depth > 0 || !ends_statement(tokens.list[next])) ++next;
    }
  }
  if (!errors.empty()) throw Error(std::move(errors));
}

}  // namespace tdl::frontend::syntax
