#include "frontend/syntax/formatter.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/syntax/generated_parser.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend::syntax {
namespace {

constexpr std::size_t indent_width = 4;

/// What the grammar says of how a token is laid out.
struct Role {
  bool hugs_left = false;
  bool hugs_right = false;
  bool begins_part = false;  // of a block or a definition, so a line that it starts is no continuation
  std::optional<std::size_t> owner;  // of a `{`: the first token of what it belongs to
};

bool is_among(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, text) > 0;
}

bool opens(std::string_view text) { return is_among(text, {"(", "[", "{"}); }
bool closes(std::string_view text) { return is_among(text, {")", "]", "}"}); }

template <typename... Rules>
bool is(const antlr4::tree::ParseTree& tree) {
  return ((dynamic_cast<const Rules*>(&tree) != nullptr) || ...);
}

void assign_role(std::string_view text, antlr4::ParserRuleContext& rule, bool is_first, Role& role) {
  using G = Grammar;
  const bool is_angle = is_among(text, {"<", ">"}) && is<G::TypeArgumentsContext, G::StructureContext>(rule);
  const bool is_tight = is_among(text, {".", ".."}) || (text == ":" && is<G::SliceContext>(rule)) ||
                        (text == "=" && is<G::ArgumentContext>(rule));
  const bool is_attached =
      is_among(text, {"(", "["}) &&
      is<G::CallContext, G::IndexContext, G::ShapeContext, G::FunctionContext, G::DerivativeRuleContext>(
          rule);
  const bool is_prefix = is_first && is_among(text, {"-", "+", "*", "|"});
  role.hugs_left = is_tight || is_attached || is_angle || is_among(text, {",", ";", ":", ")", "]"}) ||
                   (text == "|" && !is_first);
  role.hugs_right = is_tight || is_prefix || is_among(text, {"(", "["}) || (is_angle && text == "<");
  role.begins_part = role.begins_part || text == "else";
  if (text != "{") return;
  auto& owner = is<G::BlockContext>(rule) ? dynamic_cast<antlr4::ParserRuleContext&>(*rule.parent) : rule;
  role.owner = owner.getStart()->getTokenIndex();
  role.begins_part = role.begins_part || !is<G::NestedContext>(owner);
}

void find_roles(antlr4::ParserRuleContext& rule, const Tokens& tokens, std::vector<Role>& roles) {
  if (is<Grammar::StatementContext, Grammar::FieldContext, Grammar::DerivativeRuleContext>(rule))
    roles[rule.getStart()->getTokenIndex()].begins_part = true;
  for (antlr4::tree::ParseTree* child : rule.children) {
    if (auto* terminal = dynamic_cast<antlr4::tree::TerminalNode*>(child)) {
      const std::size_t position = terminal->getSymbol()->getTokenIndex();
      assign_role(tokens.list[position].text, rule, child == rule.children.front(), roles[position]);
    } else {
      find_roles(dynamic_cast<antlr4::ParserRuleContext&>(*child), tokens, roles);
    }
  }
}

/// What stands between two tokens, as its lines, each a comment or empty.
std::vector<std::string> lines_of(std::string_view gap) {
  std::vector<std::string> lines;
  for (std::size_t start = 0; start <= gap.size();) {
    const std::size_t end = std::min(gap.find('\n', start), gap.size());
    const std::string_view line = gap.substr(start, end - start);
    lines.push_back(trimmed(line.substr(std::min(line.find('#'), line.size()))));
    start = end + 1;
  }
  return lines;
}

class Writer {
 public:
  Writer(const Tokens& tokens, const std::vector<Role>& roles)
      : tokens_(tokens), roles_(roles), margins_(roles.size()) {}

  std::string write() && {
    const char* end_of_last = tokens_.file->text.data();
    for (std::size_t position = 0; position < roles_.size(); ++position) {
      const std::string_view token = tokens_.list[position].text;
      if (token == "\n") continue;
      const std::vector<std::string> gap = lines_of({end_of_last, token.begin()});
      if (last_ && !token.empty() && (gap.size() == 1 || is_better_joined(position, gap))) {
        if (needs_space(*last_, position)) text_ += ' ';
      } else {
        start_line(position, gap);
      }
      put(position);
      end_of_last = token.data() + token.size();
    }
    return std::move(text_);
  }

 private:
  struct Open {
    std::size_t margin;                 // of the line that its closer starts
    std::optional<std::size_t> column;  // of what follows it, if that is on its line
    bool is_block;
  };

  std::string_view text_at(std::size_t position) const { return tokens_.list[position].text; }

  /// The `{` of a definition, and an `else` after a `}` that stands alone.
  bool is_better_joined(std::size_t position, const std::vector<std::string>& gap) const {
    if (!std::ranges::all_of(gap, &std::string::empty)) return false;
    if (text_at(position) == "else")
      return trimmed(std::string_view(text_).substr(text_.rfind('\n') + 1)) == "}";
    return roles_[position].owner.value_or(position) != position;
  }

  bool needs_space(std::size_t left, std::size_t right) const {
    if (text_at(left) == "{" && text_at(right) == "}") return false;
    if (text_at(left) == "," && text_at(right) == ":") return true;
    return !roles_[left].hugs_right && !roles_[right].hugs_left;
  }

  void start_line(std::size_t position, const std::vector<std::string>& gap) {
    const std::string_view token = text_at(position);
    const std::size_t inside =
        open_.empty() ? 0 : open_.back().column.value_or(open_.back().margin + indent_width);
    const bool continues = (open_.empty() || open_.back().is_block) && !roles_[position].begins_part &&
                           !closes(token) && !token.empty();
    const std::size_t indent = inside + (continues ? indent_width : 0);
    if (last_) text_ += gap[0].empty() ? "\n" : "  " + gap[0] + "\n";
    bool may_part = last_ && !opens(text_at(*last_));
    bool has_blank = false;
    for (std::size_t k = last_ ? 1 : 0; k < gap.size(); ++k) {
      if (gap[k].empty()) {
        has_blank = has_blank || (may_part && k + 1 < gap.size());
        continue;
      }
      text_ += (std::exchange(has_blank, false) ? "\n" : "") + std::string(indent, ' ') + gap[k] + "\n";
      may_part = true;
    }
    if (has_blank && !closes(token) && !token.empty()) text_ += '\n';
    margin_ = closes(token) ? open_.back().margin : indent;
    text_.append(margin_, ' ');
    counted_ = text_.size();
    column_ = margin_;
    is_line_start_ = true;
  }

  void put(std::size_t position) {
    const std::string_view token = text_at(position);
    for (; counted_ < text_.size(); counted_ += character_size(text_[counted_])) ++column_;
    if (last_ && opens(text_at(*last_)) && !is_line_start_) open_.back().column = column_;
    margins_[position] = margin_;
    if (opens(token))
      open_.push_back({margins_[roles_[position].owner.value_or(position)], std::nullopt, token == "{"});
    if (closes(token)) {
      margin_ = open_.back().margin;
      open_.pop_back();
    }
    text_ += token;
    last_ = position;
    is_line_start_ = false;
  }

  const Tokens& tokens_;
  const std::vector<Role>& roles_;
  std::string text_;
  std::optional<std::size_t> last_;
  std::vector<Open> open_;
  /// The indent of the line on which the present code began, and that for each token so far.
  std::size_t margin_ = 0;
  std::vector<std::size_t> margins_;
  std::size_t column_ = 0;  // in characters, at the byte `counted_`
  std::size_t counted_ = 0;
  bool is_line_start_ = false;
};

Tokens tokens_of(const std::shared_ptr<const SourceFile>& file) {
  return tokenise({file, 0, static_cast<std::uint32_t>(file->text.size())});
}

/// Less the newlines that mean nothing: the last, and one before a definition's `{`.
std::vector<std::string_view> meaning_of(const Tokens& tokens) {
  std::vector<std::string_view> texts;
  for (const Token& token : tokens.list) {
    if (!texts.empty() && texts.back() == "\n" && is_among(token.text, {"", "{"})) texts.pop_back();
    texts.push_back(token.text);
  }
  return texts;
}

}  // namespace

std::string formatted(const std::shared_ptr<const SourceFile>& file) {
  Tokens tokens = tokens_of(file);
  std::vector<Role> roles(tokens.list.size());
  for_each_statement(tokens, {},
                     [&](Grammar::StatementContext& statement) { find_roles(statement, tokens, roles); });
  const auto result = make_source(file->path, Writer(tokens, roles).write());
  ensure(meaning_of(tokens_of(result)) == meaning_of(tokens), "formatting would change the program");
  return result->text;
}

}  // namespace tdl::frontend::syntax
