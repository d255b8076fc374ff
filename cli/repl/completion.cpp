#include "cli/repl/completion.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "cli/repl/entries.h"

namespace tdl::cli {
namespace {

namespace fs = std::filesystem;

Completions among(const std::string& word, std::vector<std::string> candidates) {
  std::erase_if(candidates, [&](const std::string& candidate) { return !candidate.starts_with(word); });
  std::ranges::sort(candidates);
  return {word, std::move(candidates)};
}

/// The folders beside the end of `path`, and the files there whose names end in `suffix`.
Completions among_files(const std::string& path, std::string_view suffix) {
  const std::size_t start = path.rfind('/') + 1;
  const std::string word = path.substr(start);
  std::vector<std::string> names;
  std::error_code failure;
  for (fs::directory_iterator entry(start == 0 ? "." : path.substr(0, start), failure);
       entry != fs::directory_iterator(); entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') && word.empty()) continue;
    if (entry->is_directory(failure)) {
      names.push_back(name + "/");
    } else if (name.ends_with(suffix)) {
      names.push_back(name);
    }
  }
  return among(word, names);
}

std::vector<std::string> module_names() {
  std::vector<std::string> names = frontend::library_modules();
  std::erase(names, "prelude");
  for (const std::string& file : among_files("", ".tdl").candidates) {
    if (!file.ends_with('/')) names.push_back(fs::path(file).stem());
  }
  return names;
}

}  // namespace

std::vector<std::string> member_names(const std::string& module) {
  if (std::ranges::count(frontend::library_modules(), module) == 0) return {};
  std::vector<std::string> names;
  for (const frontend::Description& member : frontend::describe_library_module(module)) {
    if (member.kind != frontend::Description::Kind::module) names.push_back(member.name);
  }
  std::ranges::sort(names);
  return names;
}

Completions complete(const std::string& line, const frontend::Session& session,
                     const std::vector<std::string>& commands) {
  if (line.starts_with(':') && line.find(' ') == std::string::npos) return among(line, commands);
  if (std::ranges::count(line, '"') % 2 == 1) return among_files(line.substr(line.rfind('"') + 1), "");
  if (line.starts_with(":load ")) return among_files(trimmed(line.substr(line.find(' '))), ".tdl");

  std::size_t start = line.size();
  while (start > 0 && (is_name_character(line[start - 1]) || line[start - 1] == '.')) {
    if (line[start - 1] == '.' && start > 1 && line[start - 2] == '.') break;  // a range
    --start;
  }
  const std::string word = line.substr(start);
  const std::string before = trimmed(line.substr(0, start));
  if (before == ":target") return among(word, {"cuda", "interp", "llvm"});
  if (before == "import" || before == "from") return among(word, module_names());
  if (before.starts_with("from ") && before.find(" import") != std::string::npos) {
    return among(word, member_names(trimmed(before.substr(5, before.find(" import") - 5))));
  }
  return word.empty() ? Completions() : among(word, session.complete(word));
}

}  // namespace tdl::cli
