// From a name to its definition and its uses.
#include <fmt/core.h>

#include <algorithm>

#include "cli/lsp/features.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/parser.h"
#include "frontend/syntax/source.h"

namespace tdl::cli::lsp {
namespace {

using frontend::Occurrence;
using frontend::Symbol;

bool means(const Occurrence& occurrence, const Symbol& symbol) {
  return occurrence.symbol && occurrence.symbol->is_same(symbol);
}

/// The files in which the symbol may be used.
std::vector<Workspace::Analysis> files_for(const Request& request, const Symbol& symbol) {
  if (symbol.is_library || !symbol.location.file)
    return {request.workspace.analysis_of(request.parameters.at("textDocument").at("uri"))};
  return request.workspace.analyses_beside(symbol.location.file->path, symbol.name);
}

Symbol renamable(const Request& request) {
  const std::optional<Symbol> symbol = request.symbol();
  if (!symbol || !symbol->location.file) throw Error("there is no name here whose definition is known");
  if (symbol->is_library || Workspace::is_library_copy(symbol->location.file->path))
    throw Error(fmt::format("`{}` belongs to the standard library", symbol->name));
  if (symbol->kind == Symbol::Kind::module) throw Error("a module has the name of its file");
  return *symbol;
}

bool is_name(const std::string& text) {
  try {
    const frontend::syntax::Nodes parsed = frontend::syntax::parse(frontend::syntax::make_source("", text));
    const auto* name = parsed.size() == 1 ? parsed[0]->as<frontend::syntax::Name>() : nullptr;
    return name != nullptr && name->text == text && text != "_";
  } catch (const Error&) {
    return false;
  }
}

/// Throws unless every name in the file means after the edits what it did before.
void check_rename(const frontend::Analysis& file, const Symbol& symbol, const std::string& name) {
  const std::string title = std::filesystem::path(file.file().path).filename();
  if (!file.is_whole()) throw Error(fmt::format("{} cannot be read in full; mend its errors first", title));
  const auto clash = [&](const Location& location) {
    return Error(fmt::format("`{}` already has a meaning at {}:{}", name, title, location.line()));
  };
  const bool is_member = symbol.kind == Symbol::Kind::field;
  for (const Occurrence& use : file.occurrences(symbol.name)) {
    const std::string_view before = std::string_view(file.file().text).substr(0, use.location.begin);
    const bool follows_dot = before.ends_with('.') && !before.ends_with("..");
    if (!use.symbol && (follows_dot ? is_member : is_member || symbol.kind == Symbol::Kind::parameter))
      throw Error(fmt::format("it is not known whose `{}` is meant at {}:{}", symbol.name, title,
                              use.location.line()));
    if (!means(use, symbol) || is_member || follows_dot) continue;
    // A local may take a name from the top of a file, if its own scope does not use that.
    const std::optional<Symbol> rival = file.look_up(name, use.location.begin);
    const bool is_local =
        rival && rival->module != nullptr && rival->module->find(name) == nullptr && !rival->is_library;
    const bool is_global = symbol.module->find(symbol.name) != nullptr &&
                           symbol.module->find(symbol.name)->parsed.get() == symbol.definition;
    if (rival && !rival->is_library && (is_local || is_global)) throw clash(use.location);
    if (name.starts_with('_') && use.location.file->path != symbol.location.file->path)
      throw Error(fmt::format("`{}` would be private, but {} uses it", name, title));
  }
  for (const Occurrence& other : file.occurrences(name)) {
    const bool is_field = other.symbol && other.symbol->kind == Symbol::Kind::field;
    const std::optional<Symbol> captor = file.look_up(symbol.name, other.location.begin);
    const bool is_hidden =
        is_member ? is_field && other.symbol->definition->location.begin == symbol.definition->location.begin
                  : !is_field && captor && captor->is_same(symbol);
    if (is_hidden) throw clash(other.location);
  }
}

}  // namespace

Json definition(const Request& request) {
  const std::optional<Symbol> symbol = request.symbol();
  if (!symbol || !symbol->location.file) return nullptr;
  return {{"uri", request.workspace.uri_of(symbol->location)}, {"range", request.range_of(symbol->location)}};
}

Json references(const Request& request) {
  const std::optional<Symbol> symbol = request.symbol();
  if (!symbol) return nullptr;
  const bool wants_definition = request.parameters.value("/context/includeDeclaration"_json_pointer, true);
  Json all = Json::array();
  for (const Workspace::Analysis& file : files_for(request, *symbol)) {
    for (const Occurrence& use : file->occurrences(symbol->name)) {
      const bool is_definition = means(use, *symbol) && use.location.begin == symbol->location.begin &&
                                 use.location.file->path == symbol->location.file->path;
      if (means(use, *symbol) && (wants_definition || !is_definition))
        all.push_back({{"uri", request.workspace.uri_of(use.location)},
                       {"range", request.workspace.range_of(*file, use.location)}});
    }
  }
  return all;
}

Json highlights(const Request& request) {
  const std::optional<Symbol> symbol = request.symbol();
  if (!symbol) return nullptr;
  Json all = Json::array();
  for (const Occurrence& use : request.analysis.occurrences(symbol->name)) {
    if (means(use, *symbol)) all.push_back({{"range", request.range_of(use.location)}});
  }
  return all;
}

Json prepare_rename(const Request& request) {
  const std::optional<Occurrence> here = request.analysis.occurrence_at(request.offset);
  if (!here) return nullptr;
  return {{"range", request.range_of(here->location)}, {"placeholder", renamable(request).name}};
}

Json rename(const Request& request) {
  const Symbol symbol = renamable(request);
  const std::string name = request.parameters.at("newName");
  if (!is_name(name)) throw Error(fmt::format("`{}` cannot be a name", name));
  if (symbol.kind == Symbol::Kind::size && !frontend::syntax::is_capitalised(name))
    throw Error("a size variable starts with a capital letter");
  Json changes = Json::object();
  for (const Workspace::Analysis& file :
       name == symbol.name ? std::vector<Workspace::Analysis>() : files_for(request, symbol)) {
    check_rename(*file, symbol, name);
    for (const Occurrence& use : file->occurrences(symbol.name)) {
      if (means(use, symbol))
        changes[request.workspace.uri_of(use.location)].push_back(
            {{"range", request.workspace.range_of(*file, use.location)}, {"newText", name}});
    }
  }
  return {{"changes", changes}};
}

}  // namespace tdl::cli::lsp
