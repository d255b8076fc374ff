// What an editor shows beside the code.
#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>

#include "base/text.h"
#include "cli/lsp/features.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/syntax/source.h"

namespace tdl::cli::lsp {
namespace {

using frontend::Symbol;
using Kind = Symbol::Kind;

int symbol_kind(Kind kind) {
  constexpr int function = 12;
  constexpr int structure = 23;
  constexpr int field = 8;
  constexpr int constant = 14;
  return kind == Kind::function    ? function
         : kind == Kind::structure ? structure
         : kind == Kind::field     ? field
                                   : constant;
}

bool is_in(const Location& location, const frontend::Analysis& analysis) {
  return location.file && location.file->path == analysis.file().path;
}

/// A problem in another file is shown at the call that met it, or else at the import.
Location place_of(const Diagnostic& diagnostic, const frontend::Analysis& analysis) {
  if (is_in(diagnostic.location, analysis)) return diagnostic.location;
  for (const Note& note : diagnostic.notes) {
    if (is_in(note.location, analysis)) return note.location;
  }
  return analysis.import_of(diagnostic.location.file ? diagnostic.location.file->path : "");
}

std::string typed_name(const Symbol& symbol, std::vector<std::string> types) {
  if (types.empty() && symbol.value && symbol.value->as<frontend::Unusable>() == nullptr)
    types = {type_name(*symbol.value)};
  if (types.empty() && symbol.annotation != nullptr)
    types = {std::string(frontend::syntax::text_of(symbol.annotation->location))};
  return types.empty() ? symbol.name : fmt::format("{}: {}", symbol.name, join(types, " or "));
}

bool has_own_summary(Kind kind) {
  return kind == Kind::size || (kind >= Kind::function && kind != Kind::field);
}

/// The functions and structs, and the constants outside them, in order of position.
std::vector<Symbol> outline_of(const frontend::Analysis& analysis) {
  std::vector<Symbol> outline;
  for (const Symbol& symbol : analysis.definitions()) {
    const frontend::Global* global = symbol.module->find(symbol.name);
    const bool is_global =
        symbol.kind == Kind::constant && global != nullptr && global->parsed.get() == symbol.definition;
    if (is_global || symbol.kind == Kind::function || symbol.kind == Kind::structure)
      outline.push_back(symbol);
  }
  return outline;
}

/// Takes from `rest` the symbols that start before `end`.
Json nested_symbols(const Request& request, std::span<const Symbol>& rest, std::size_t end) {
  const auto entry = [&](const Symbol& symbol, const Location& whole, Json children) {
    return Json{{"name", symbol.name},
                {"detail", summary_of(request.analysis, symbol)},
                {"kind", symbol_kind(symbol.kind)},
                {"range", request.range_of(whole)},
                {"selectionRange", request.range_of(symbol.location)},
                {"children", std::move(children)}};
  };
  Json all = Json::array();
  while (!rest.empty() && rest.front().location.begin < end) {
    const Symbol& symbol = rest.front();
    rest = rest.subspan(1);
    Json children =
        nested_symbols(request, rest, symbol.kind == Kind::function ? symbol.definition->location.end : 0);
    for (const Symbol& field :
         symbol.kind == Kind::structure ? request.analysis.parameters_of(symbol) : std::vector<Symbol>())
      children.push_back(entry(field, field.location, Json::array()));
    all.push_back(entry(symbol, symbol.definition->location, std::move(children)));
  }
  return all;
}

}  // namespace

std::optional<Symbol> Request::symbol() const {
  const std::optional<frontend::Occurrence> occurrence = analysis.occurrence_at(offset);
  return occurrence ? occurrence->symbol : std::nullopt;
}

std::string summary_of(const frontend::Analysis& analysis, const Symbol& symbol) {
  switch (symbol.kind) {
    case Kind::function: return "def " + frontend::describe(*symbol.definition, symbol.name).signature;
    case Kind::structure: return frontend::describe(*symbol.definition, symbol.name).signature;
    case Kind::module: return "import " + symbol.name;
    default: return typed_name(symbol, analysis.types_at(symbol.location));
  }
}

std::string documentation_of(const Symbol& symbol) {
  if (symbol.kind == Kind::type) return "An element type, and the cast to it.";
  if (symbol.kind == Kind::size) return "A variable of the signature.";
  if (symbol.kind == Kind::module) return frontend::describe(*symbol.module).documentation;
  if (symbol.definition == nullptr || symbol.kind == Kind::parameter) return "";
  const bool is_own_statement =
      symbol.kind != Kind::field && symbol.definition->location.line() == symbol.location.line() &&
      (symbol.kind >= Kind::function || symbol.definition->as<frontend::syntax::Let>() != nullptr);
  const bool is_own_line =
      symbol.kind == Kind::field && symbol.definition->location.line() != symbol.location.line();
  return is_own_statement || is_own_line ? frontend::syntax::comment_above(symbol.location) : "";
}

Json diagnostics(const Request& request) {
  Json all = Json::array();
  for (const auto& [diagnostic, is_warning] : request.analysis.problems()) {
    const bool is_here = is_in(diagnostic.location, request.analysis);
    if (is_warning && !is_here) continue;
    std::string message = diagnostic.message;
    Json related = Json::array();
    const auto relate = [&](const Location& location, const std::string& text) {
      related.push_back(
          {{"location", {{"uri", request.workspace.uri_of(location)}, {"range", request.range_of(location)}}},
           {"message", text}});
    };
    if (!is_here && diagnostic.location.file) {
      relate(diagnostic.location, message);
      message = fmt::format(
          "in {}: {}", std::filesystem::path(diagnostic.location.file->path).filename().string(), message);
    }
    for (const Note& note : diagnostic.notes) {
      if (note.location.file) {
        relate(note.location, note.message);
      } else {
        message += fmt::format("\n{}: {}", note.kind == Note::Kind::help ? "help" : "note", note.message);
      }
    }
    all.push_back({{"range", request.range_of(place_of(diagnostic, request.analysis))},
                   {"severity", is_warning ? 2 : 1},
                   {"source", "tdl"},
                   {"message", message},
                   {"relatedInformation", related}});
  }
  return all;
}

Json hover(const Request& request) {
  const std::optional<frontend::Occurrence> found = request.analysis.occurrence_at(request.offset);
  if (!found) return nullptr;
  const std::vector<std::string> types = request.analysis.types_at(found->location);
  if (!found->symbol && types.empty()) return nullptr;
  const Symbol symbol =
      found->symbol.value_or(Symbol{.name = std::string(frontend::syntax::text_of(found->location))});
  const std::string summary = types.empty() || has_own_summary(symbol.kind)
                                  ? summary_of(request.analysis, symbol)
                                  : typed_name(symbol, types);
  const std::string text = trimmed(fmt::format("```tdl\n{}\n```\n\n{}", summary, documentation_of(symbol)));
  return {{"contents", {{"kind", "markdown"}, {"value", text}}},
          {"range", request.range_of(found->location)}};
}

Json inlay_hints(const Request& request) {
  const Json& range = request.parameters.at("range");
  const std::size_t begin = request.workspace.offset_of(request.analysis, range.at("start"));
  const std::size_t end = request.workspace.offset_of(request.analysis, range.at("end"));
  constexpr std::size_t longest = 60;
  Json hints = Json::array();
  for (const Symbol& symbol : request.analysis.definitions()) {
    if (!symbol.value || symbol.annotation != nullptr || symbol.location.end < begin ||
        symbol.location.end > end)
      continue;
    const frontend::Numeric* tensor = symbol.value->numeric();
    const bool has_shape = tensor != nullptr ? tensor->is_typed() || !tensor->value.is_scalar()
                                             : symbol.value->aggregate() != nullptr;
    const std::vector<std::string> types = request.analysis.types_at(symbol.location);
    if (has_shape && types.size() == 1 && types[0].size() <= longest)
      hints.push_back(
          {{"position", request.range_of(symbol.location)["end"]}, {"label", ": " + types[0]}, {"kind", 1}});
  }
  return hints;
}

Json document_symbols(const Request& request) {
  const std::vector<Symbol> outline = outline_of(request.analysis);
  std::span<const Symbol> rest(outline);
  return nested_symbols(request, rest, std::string::npos);
}

Json workspace_symbols(Workspace& workspace, const std::string& query) {
  Json all = Json::array();
  for (const Workspace::Analysis& analysis : workspace.open_analyses()) {
    for (const Symbol& symbol : outline_of(*analysis)) {
      if (!llvm::StringRef(symbol.name).contains_insensitive(query)) continue;
      all.push_back({{"name", symbol.name},
                     {"kind", symbol_kind(symbol.kind)},
                     {"location",
                      {{"uri", workspace.uri_of(symbol.location)},
                       {"range", workspace.range_of(*analysis, symbol.location)}}}});
    }
  }
  return all;
}

}  // namespace tdl::cli::lsp
