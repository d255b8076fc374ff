#include "frontend/modules.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "frontend/limits.h"
#include "frontend/standard_library.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/free_names.h"
#include "frontend/syntax/parser.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend {
namespace {

std::string beside(const SourceFile& source, const std::string& path) {
  return path.starts_with('/') ? path : source.path.substr(0, source.path.rfind('/') + 1) + path;
}

std::string module_name(const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  return file.substr(0, file.rfind('.'));
}

void add_global(Module& module, Global global, bool may_repeat) {
  global.owner = &module;
  if (const Global* earlier = module.find(global.name)) {
    const bool same_import = (global.module != nullptr && global.module == earlier->module) ||
                             (global.origin != nullptr && global.origin == earlier->origin);
    if (may_repeat || same_import) return;
    throw Error(fmt::format("`{}` is defined twice in this file", global.name), global.location,
                {{Note::Kind::note, "it was first defined here", earlier->location}});
  }
  const Global& added = module.globals.emplace_back(std::move(global));
  module.by_name.emplace(added.name, &added);
}

/// The library's definitions each start a line with their keyword, and no other line does.
std::vector<Location> split_definitions(const std::shared_ptr<const SourceFile>& file) {
  const std::string_view text = file->text;
  std::vector<Location> ranges;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    const std::string_view word = line.substr(0, line.find(' '));
    if (word == "def" || word == "struct" || word == "let" || word == "import" || word == "from") {
      ranges.push_back({file, static_cast<std::uint32_t>(begin)});
    }
    if (!ranges.empty() && !line.starts_with('#')) ranges.back().end = static_cast<std::uint32_t>(end);
    begin = end + 1;
  }
  return ranges;
}

void require_definition(const syntax::Syntax& statement) {
  if (const auto* let = statement.as<syntax::Let>()) {
    if (!let->is_variable) return;
    throw Error("a `var` cannot stand at the top of a file", statement.location,
                help("use `let` for a constant, or move it into a function"));
  }
  if (!syntax::bound_names(statement).empty()) return;
  const bool assigns = statement.as<syntax::Assignment>() != nullptr;
  throw Error("a file holds only imports, structs, functions and `let` constants", statement.location,
              help(assigns ? "a constant is `let name = value`" : "put statements in `def main() { … }`"));
}

}  // namespace

const syntax::Node& Global::definition() const {
  if (!parsed) parsed = syntax::parse(location).front();
  return parsed;
}

const Global* Module::find(std::string_view wanted) const {
  const auto found = by_name.find(wanted);
  return found == by_name.end() ? nullptr : found->second;
}

std::vector<std::string> Module::public_names() const {
  std::vector<std::string> names;
  for (const Global& global : globals) {
    const bool is_own = global.module == nullptr && global.origin == nullptr;
    if (is_own && !global.name.starts_with('_')) names.push_back(global.name);
  }
  return names;
}

const Global& Module::member(const std::string& wanted, const Location& use) const {
  const Global* global = find(wanted);
  if (global == nullptr) {
    throw Error(fmt::format("the module `{}` has no `{}`", name, wanted), use,
                is_library && !name_habit(wanted).empty() ? help(name_habit(wanted))
                                                          : suggest(wanted, public_names(), "it has"));
  }
  if (wanted.starts_with('_'))
    throw Error(fmt::format("`{}` is private to the module `{}`", wanted, name), use);
  return global->origin != nullptr ? *global->origin : *global;
}

Description describe(const syntax::Syntax& definition, const std::string& name) {
  Description description{Description::Kind::constant, name,
                          std::string(syntax::text_of(definition.location)),
                          syntax::comment_above(definition.location)};
  if (const auto* function = definition.as<syntax::Function>()) {
    description.kind = Description::Kind::function;
    description.signature = syntax::text_of(function->signature);
    description.is_exported = function->is_exported;
  } else if (definition.as<syntax::Struct>() != nullptr) {
    description.kind = Description::Kind::structure;
  } else {
    description.signature = name;
  }
  return description;
}

Description describe(const Global& global) {
  if (global.origin != nullptr) return describe(*global.origin);
  return global.module != nullptr ? describe(*global.module) : describe(*global.definition(), global.name);
}

Description describe(const Module& module) {
  return {Description::Kind::module, module.name, module.name, syntax::opening_comment(module.file)};
}

const Module& Modules::add_file(const std::shared_ptr<const SourceFile>& file) {
  Module& module = modules_.emplace_back(Module{module_name(file->path), file, false, syntax::parse(file)});
  importing_.push_back(file->path);
  for (const syntax::Node& statement : module.statements) {
    require_definition(*statement);
    declare(module, statement, false);
  }
  importing_.pop_back();
  warn_of_hiding(module, [](std::string_view) { return false; });
  files_[file->path] = &module;
  user_modules_.push_back(&module);
  return module;
}

const Module& Modules::add_entry(const std::shared_ptr<const SourceFile>& file,
                                 const std::function<bool(std::string_view)>& is_kept) {
  user_modules_.clear();
  files_.clear();
  data_.clear();
  importing_ = {file->path};
  Module& module =
      modules_.emplace_back(Module{module_name(file->path), file, false, syntax::parse(file, is_kept)});
  for (const syntax::Node& statement : module.statements) {
    if (statement->as<syntax::Let>() == nullptr) declare(module, statement, true);
  }
  return module;
}

void Modules::warn(const Diagnostic& warning) {
  const Location& at = warning.location;
  if (!options.warn || !at.file) return;
  if (warned_.emplace(at.file->path, std::hash<std::string>()(at.file->text), at.begin, at.end).second)
    options.warn(warning);
}

void Modules::warn_of_hiding(const Module& module, const std::function<bool(std::string_view)>& is_kept) {
  const auto is_outer = [&](std::string_view name) {
    const Global* global = module.find(name);
    return global == nullptr ? is_kept(name) : global->parsed && global->parsed->as<syntax::Let>() != nullptr;
  };
  for (const syntax::Pattern* name : syntax::unused_hiding_names(module.statements, is_outer)) {
    warn(
        {fmt::format("this `{0}` is never used: it hides the outer `{0}`, which does not change", name->name),
         name->location,
         help(fmt::format("to carry a value to the next trip, declare `var {0}` before the loop, and assign "
                          "`{0} = …` without `let`",
                          name->name))});
  }
}

const Module* Modules::library(std::string_view name) {
  if (const auto found = library_.find(name); found != library_.end()) return found->second;
  const auto sources = standard_library();
  const auto source = std::ranges::find(sources, name, &LibrarySource::name);
  if (source == sources.end()) return nullptr;

  const auto file =
      std::make_shared<const SourceFile>(SourceFile{fmt::format("{}.tdl", name), std::string(source->text)});
  Module& module = modules_.emplace_back(Module{std::string(name), file, true});
  library_.emplace(name, &module);
  for (const Location& range : split_definitions(file)) {
    const std::string_view text = syntax::text_of(range);
    const std::string_view rest = text.substr(text.find(' ') + 1);
    const std::string defined(rest.substr(0, rest.find_first_of(" (<:")));
    if (text.starts_with("import") || text.starts_with("from") || defined.empty()) {
      declare(module, syntax::parse(range).front(), false);
    } else {
      add_global(module, {.name = defined, .location = range}, false);
    }
  }
  return &module;
}

const Tree& Modules::data(const std::string& path, const SourceFile& source, bool as_bytes) {
  const std::string full_path = (as_bytes ? "bytes:" : "") + beside(source, path);
  if (!data_.contains(full_path)) {
    if (!options.load) throw Error("`load` is not available here");
    data_.emplace(full_path, options.load(full_path));
  }
  return data_.at(full_path);
}

void Modules::declare(Module& module, const syntax::Node& statement, bool may_repeat) {
  const auto* imports = statement->as<syntax::Import>();
  if (imports == nullptr) {
    for (const std::string& name : syntax::bound_names(*statement)) {
      add_global(module, {.name = name, .location = statement->location, .parsed = statement}, may_repeat);
    }
    return;
  }
  const Module& imported = import(module, imports->module, statement->location);
  if (imports->names.empty()) {
    add_global(module, {.name = imports->module, .location = statement->location, .module = &imported},
               may_repeat);
  }
  for (const syntax::Pattern& name : imports->names) {
    const Global& origin = imported.member(name.name, name.location);
    add_global(module, {.name = name.name, .location = name.location, .origin = &origin}, may_repeat);
  }
}

const Module& Modules::import(const Module& importer, const std::string& name, const Location& location) {
  const std::string path = beside(*importer.file, name + ".tdl");
  // A file that has a library module's name may still import that module.
  const bool means_library = importer.is_library || (path == importer.file->path && library(name) != nullptr);
  if (means_library || access(path.c_str(), F_OK) != 0) {
    imports_dist_ = imports_dist_ || name == "dist";
    if (const Module* module = library(name)) return *module;
    const std::string_view habit = name_habit(name);
    throw Error(
        fmt::format(
            "cannot find the module `{}`: there is no {}, and the standard library has none of that name",
            name, path),
        location, habit.empty() ? suggest(name, library_modules(), "the library has") : help(habit));
  }
  if (const auto found = files_.find(path); found != files_.end()) return *found->second;
  if (const auto first = std::ranges::find(importing_, path); first != importing_.end()) {
    throw Error(fmt::format("imports form a cycle: {} imports {}",
                            join({first, importing_.end()}, " imports "), path),
                location, help("move what the files share into one that imports neither"));
  }
  if (importing_.size() > limits::import_depth) {
    throw Error(fmt::format("imports nest deeper than the limit of {}", limits::import_depth), location);
  }
  return add_file(options.read_source ? options.read_source(path) : syntax::read_source(path));
}

std::vector<std::string> library_modules() {
  std::vector<std::string> names{"prelude"};
  for (const LibrarySource& source : standard_library()) {
    if (source.name != "prelude") names.emplace_back(source.name);
  }
  return names;
}

std::vector<Description> describe_library_module(const std::string& name) {
  Modules modules({});
  const Module* module = modules.library(name);
  if (module == nullptr) {
    throw Error(fmt::format("the standard library has no module `{}`", name), {},
                suggest(name, library_modules(), "it has"));
  }
  std::vector<Description> descriptions{describe(*module)};
  for (const std::string& member : module->public_names())
    descriptions.push_back(describe(*module->find(member)));
  return descriptions;
}

}  // namespace tdl::frontend
