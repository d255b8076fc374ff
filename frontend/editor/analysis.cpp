// Reading and checking a file that may be half written.
#include "frontend/editor/analysis.h"

#include <algorithm>

#include "frontend/check.h"
#include "frontend/editor/repair.h"
#include "frontend/elaborate/type_name.h"

namespace tdl::frontend {
namespace {

std::shared_ptr<const SourceFile> with_text(const SourceFile& file, std::string text) {
  return std::make_shared<const SourceFile>(SourceFile{file.path, std::move(text)});
}

}  // namespace

Analysis::Analysis(const std::shared_ptr<const SourceFile>& file, const Options& options) : file_(file) {
  load(options);
  references_ = syntax::find_references(
      module_->statements, [&](std::string_view name) { return is_global(*modules_, *module_, name); });
  // What was blanked out would cause errors of its own.
  const auto is_error = [](const Problem& problem) { return !problem.is_warning; };
  const bool is_damaged = std::ranges::any_of(problems_, is_error);
  const std::vector<Problem> earlier = problems_;
  try {
    check_modules(*modules_);
  } catch (const Error& error) {
    add_problems(error);
  }
  if (!is_damaged) return;
  problems_.clear();
  std::ranges::copy_if(earlier, std::back_inserter(problems_), is_error);
}

Analysis::~Analysis() = default;

void Analysis::load(const Options& given) {
  std::map<std::string, std::shared_ptr<const SourceFile>> sources;  // as they are repaired
  Options options{.load = given.load};
  options.warn = [this](const Diagnostic& warning) { problems_.push_back({warning, true}); };
  options.observe = std::bind_front(&Analysis::observe, this);
  options.read_source = [&](const std::string& path) {
    if (!sources.contains(path)) sources[path] = originals_[path] = given.read_source(path);
    return sources[path];
  };
  sources[file_->path] = originals_[file_->path] = file_;
  std::set<std::string> repaired_paths;
  constexpr int most_attempts = 24;
  for (int attempt = 0; module_ == nullptr; ++attempt) {
    modules_ = std::make_unique<Modules>(options);
    std::erase_if(problems_, [](const Problem& problem) { return problem.is_warning; });
    try {
      module_ = &modules_->add_file(attempt < most_attempts ? sources[file_->path] : with_text(*file_, ""));
    } catch (const Error& error) {
      add_problems(error);
      const Location& place = error.diagnostics[0].location;
      if (!place.file || !sources.contains(place.file->path)) {
        attempt = most_attempts;
        continue;
      }
      std::shared_ptr<const SourceFile>& source = sources[place.file->path];
      std::string text = repaired_paths.insert(source->path).second ? repaired(source->text) : source->text;
      source = with_text(*source, text != source->text ? text : without_definition(text, place.begin));
    }
  }
}

void Analysis::add_problems(const Error& error) {
  for (const Diagnostic& diagnostic : error.diagnostics) {
    const auto is_same = [&](const Problem& known) {
      return known.diagnostic.message == diagnostic.message &&
             known.diagnostic.location.begin == diagnostic.location.begin;
    };
    if (std::ranges::none_of(problems_, is_same)) problems_.push_back({diagnostic});
  }
}

void Analysis::observe(const Location& location, const Value& value, bool is_general) {
  // A function in a deep model is seen hundreds of times.
  constexpr int most_sightings = 6;
  const std::string_view text = syntax::text_of(location);
  const std::size_t start = text.starts_with('*') ? 1 : 0;
  const auto name_end = std::find_if_not(text.begin() + start, text.end(), syntax::is_in_word) - text.begin();
  Seen& seen = seen_.try_emplace({location.file.get(), location.begin + name_end}, Seen{value}).first->second;
  if (is_general && !seen.is_general) seen = {.first = value, .is_general = true};
  if (is_general != seen.is_general || ++seen.count > most_sightings || value.as<Unusable>() != nullptr)
    return;
  if (const std::string type = type_name(value); std::ranges::count(seen.types, type) == 0)
    seen.types.push_back(type);
}

const Analysis::Seen* Analysis::seen_at(const Location& location) const {
  const auto found = seen_.find({location.file.get(), location.end});
  return found == seen_.end() ? nullptr : &found->second;
}

std::vector<std::string> Analysis::types_at(const Location& location) const {
  const Seen* seen = seen_at(location);
  return seen == nullptr ? std::vector<std::string>() : seen->types;
}

const std::string& Analysis::text_of(const Location& location) const {
  const auto original = originals_.find(location.file->path);
  return (original == originals_.end() ? location.file : original->second)->text;
}

Location Analysis::import_of(const std::string& path) const {
  Location first{file_};
  for (const Global& global : module_->globals) {
    const Module* imported = global.origin != nullptr ? global.origin->owner : global.module;
    if (imported == nullptr || imported->is_library) continue;
    if (imported->file->path == path) return global.location;
    if (first.end == 0) first = global.location;
  }
  return first;
}

}  // namespace tdl::frontend
