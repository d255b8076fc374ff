// Help with the line that is being typed, which seldom parses. So this reads its text.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "cli/lsp/features.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/formatter.h"

namespace tdl::cli::lsp {
namespace {

using frontend::Symbol;
using frontend::syntax::is_in_word;

/// What is open at some point of the text.
struct Surroundings {
  struct Bracket {
    std::size_t offset;
    std::size_t commas = 0;
    std::size_t last_item = offset + 1;
  };
  std::vector<Bracket> brackets;
  bool is_in_code = true;
};

Surroundings surroundings_of(std::string_view before) {
  Surroundings found;
  for (std::size_t k = 0; k < before.size(); ++k) {
    const char byte = before[k];
    if (byte == '#' || byte == '"') {
      for (++k; k < before.size() && before[k] != '\n' && (byte == '#' || before[k] != '"'); ++k)
        k += byte == '"' && before[k] == '\\' ? 1 : 0;
      found.is_in_code = k < before.size();
    } else if (byte == '(' || byte == '[' || byte == '{') {
      found.brackets.push_back({k});
    } else if (found.brackets.empty()) {
      continue;
    } else if (byte == ')' || byte == ']' || byte == '}') {
      found.brackets.pop_back();
    } else if (byte == ',') {
      found.brackets.back().commas += 1;
      found.brackets.back().last_item = k + 1;
    }
  }
  return found;
}

/// The function or struct that the bracket gives arguments to.
std::optional<Symbol> callee_at(const Request& request, const Surroundings::Bracket& bracket) {
  if (request.analysis.file().text[bracket.offset] != '(') return std::nullopt;
  const std::optional<Symbol> callee = request.analysis.path_before(bracket.offset);
  return callee && (callee->kind == Symbol::Kind::function || callee->kind == Symbol::Kind::structure)
             ? callee
             : std::nullopt;
}

std::vector<Symbol> importable(const Request& request) {
  std::vector<Symbol> modules = request.analysis.library_modules();
  const std::filesystem::path own = request.analysis.file().path;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(own.parent_path(), unreadable)) {
    if (entry.path().extension() == ".tdl" && entry.path() != own)
      modules.push_back({.kind = Symbol::Kind::keyword, .name = entry.path().stem()});
  }
  return modules;
}

std::vector<Symbol> candidates(const Request& request, std::string_view before, const Surroundings& around) {
  const frontend::Analysis& analysis = request.analysis;
  if (before.ends_with('.') && !before.ends_with("..")) {
    const std::optional<Symbol> base = analysis.path_before(before.size() - 1);
    return base ? analysis.members_of(*base) : std::vector<Symbol>();
  }
  const std::vector<std::string> words = split(before.substr(before.rfind('\n') + 1), " \t");
  if (words.size() == 1 && (words[0] == "import" || words[0] == "from")) return importable(request);
  if (words.size() >= 3 && words[0] == "from") {
    const std::vector<Symbol> modules = analysis.library_modules();
    const auto module = std::ranges::find(modules, words[1], &Symbol::name);
    return module == modules.end() ? std::vector<Symbol>() : analysis.members_of(*module);
  }
  std::vector<Symbol> all = analysis.visible_at(before.size());
  if (const auto callee =
          around.brackets.empty() ? std::nullopt : callee_at(request, around.brackets.back())) {
    for (const frontend::syntax::Parameter& parameter : callee->parameters()) {
      if (!parameter.is_rest) all.push_back({.kind = Symbol::Kind::keyword, .name = parameter.name + "="});
    }
  }
  for (const std::string_view word : frontend::keywords())
    all.push_back({.kind = Symbol::Kind::keyword, .name = std::string(word)});
  for (const std::string_view word : frontend::syntax::Jump::words)
    all.push_back({.kind = Symbol::Kind::keyword, .name = std::string(word)});
  return all;
}

}  // namespace

Json completions(const Request& request) {
  std::string_view before = std::string_view(request.analysis.file().text).substr(0, request.offset);
  const Surroundings around = surroundings_of(before);
  while (!before.empty() && is_in_word(before.back())) before.remove_suffix(1);
  // The protocol's number for each kind of symbol.
  constexpr std::array kinds{6, 6, 6, 25, 3, 22, 5, 9, 7, 14};
  Json items = Json::array();
  for (const Symbol& symbol :
       around.is_in_code ? candidates(request, before, around) : std::vector<Symbol>()) {
    items.push_back({{"label", symbol.name},
                     {"kind", kinds.at(static_cast<std::size_t>(symbol.kind))},
                     {"detail", summary_of(request.analysis, symbol)},
                     {"documentation", documentation_of(symbol)},
                     {"sortText", fmt::format("{:05}", items.size())}});
  }
  return items;
}

Json signature_help(const Request& request) {
  const std::string_view before = std::string_view(request.analysis.file().text).substr(0, request.offset);
  const Surroundings around = surroundings_of(before);
  for (auto bracket = around.brackets.rbegin(); bracket != around.brackets.rend(); ++bracket) {
    const std::optional<Symbol> callee = callee_at(request, *bracket);
    if (!callee) continue;
    const std::string_view item = before.substr(bracket->last_item);
    const std::string keyword =
        item.find('=') == std::string_view::npos ? "" : trimmed(item.substr(0, item.find('=')));
    std::vector<std::string> texts;
    Json parameters = Json::array();
    std::size_t active = bracket->commas;
    for (const frontend::syntax::Parameter& parameter : callee->parameters()) {
      if (parameter.name == keyword || (parameter.is_rest && active > texts.size())) active = texts.size();
      parameters.push_back({{"label", texts.emplace_back(frontend::syntax::text_of(parameter.location))}});
    }
    const std::string label = callee->kind == Symbol::Kind::function
                                  ? frontend::describe(*callee->definition, "").signature
                                  : fmt::format("{}({})", callee->name, join(texts, ", "));
    const Json signature{
        {"label", label}, {"documentation", documentation_of(*callee)}, {"parameters", parameters}};
    return {{"signatures", Json::array({signature})}, {"activeSignature", 0}, {"activeParameter", active}};
  }
  return nullptr;
}

Json formatting(const Request& request) {
  const SourceFile& file = request.analysis.file();
  const auto source = std::make_shared<const SourceFile>(file);
  try {
    const std::string text = frontend::syntax::formatted(source);
    if (text == file.text) return Json::array();
    return Json::array(
        {{{"range", request.range_of({source, 0, static_cast<std::uint32_t>(file.text.size())})},
          {"newText", text}}});
  } catch (const Error&) {
    return nullptr;  // its diagnostics say why
  }
}

}  // namespace tdl::cli::lsp
