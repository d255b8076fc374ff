#include "cli/lsp/workspace.h"

#include <fmt/core.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "backend/codegen/parts.h"
#include "frontend/syntax/source.h"
#include "runtime/file_system.h"
#include "runtime/files.h"

namespace tdl::cli::lsp {
namespace {

namespace fs = std::filesystem;
using frontend::syntax::character_size;

constexpr std::string_view file_scheme = "file://";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

int units_of(char lead) { return character_size(lead) == 4 ? 2 : 1; }

std::string uri_of_path(const std::string& path) {
  std::string uri(file_scheme);
  for (const char byte : path) {
    const bool is_plain =
        llvm::isAlnum(byte) || std::string_view("/-._~").find(byte) != std::string_view::npos;
    uri += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return uri;
}

std::string library_folder() {
  llvm::SmallString<128> folder;
  llvm::sys::path::cache_directory(folder);
  return folder.str().str() + "/tdl/library/";
}

std::string written_out(const SourceFile& module) {
  const fs::path path =
      fs::path(library_folder()) / codegen::digest_of(module.text).substr(0, 12) / module.path;
  if (fs::exists(path)) return path;
  fs::create_directories(path.parent_path());
  runtime::save_bytes(path, module.text);
  fs::permissions(path, fs::perms::owner_read);
  return path;
}

}  // namespace

Json position_in(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  int units = 0;
  for (std::size_t k = before.rfind('\n') + 1; k < before.size(); k += character_size(before[k]))
    units += units_of(before[k]);
  return {{"line", std::ranges::count(before, '\n')}, {"character", units}};
}

std::size_t offset_in(std::string_view text, const Json& position) {
  const auto line_end = [&](std::size_t from) {
    return std::min(text.find_first_of("\r\n", from), text.size());
  };
  std::size_t offset = 0;
  for (std::int64_t line = position.at("line"); line > 0 && offset < text.size(); --line) {
    offset = line_end(offset);
    offset = std::min(offset + (text.substr(offset).starts_with("\r\n") ? 2 : 1), text.size());
  }
  const std::size_t end = line_end(offset);
  for (std::int64_t units = position.at("character"); units > 0 && offset < end;
       offset += character_size(text[offset]))
    units -= units_of(text[offset]);
  return std::min(offset, end);
}

/// A document that is in no file finds its imports in the working directory.
std::string Workspace::path_of(const std::string& uri) {
  if (!uri.starts_with(file_scheme)) return fs::current_path() / (codegen::digest_of(uri) + ".unsaved");
  std::string path;
  for (std::size_t k = uri.find('/', file_scheme.size()); k < uri.size(); ++k) {
    std::uint8_t byte = 0;
    const bool is_escape =
        uri[k] == '%' && k + 2 < uri.size() && llvm::tryGetHexFromNibbles(uri[k + 1], uri[k + 2], byte);
    path += is_escape ? static_cast<char>(byte) : uri[k];
    k += is_escape ? 2 : 0;
  }
  return path;
}

void Workspace::open(const std::string& uri, const std::string& text, const Json& version) {
  documents_[path_of(uri)] = {uri, text, version};
  invalidate(path_of(uri));
}

void Workspace::change(const std::string& uri, const Json& changes, const Json& version) {
  std::string text = text_of(uri);
  for (const Json& change : changes) {
    const bool is_whole = !change.contains("range") || change["range"].is_null();
    const std::size_t begin = is_whole ? 0 : offset_in(text, change["range"].at("start"));
    const std::size_t end =
        is_whole ? text.size() : std::max(offset_in(text, change["range"].at("end")), begin);
    text.replace(begin, end - begin, change.at("text").get<std::string>());
  }
  open(uri, text, version);
}

void Workspace::close(const std::string& uri) {
  documents_.erase(path_of(uri));
  invalidate(path_of(uri));
}

void Workspace::refresh() {
  for (auto& [path, document] : documents_) invalidate(path);
}

void Workspace::invalidate(const std::string& path) {
  for (auto& [other, document] : documents_) {
    if (document.analysis && !document.analysis->reads(path)) continue;
    document.analysis = nullptr;
    document.is_stale = true;
  }
}

std::shared_ptr<const SourceFile> Workspace::source_at(const std::string& path) const {
  const auto open = documents_.find(path);
  return open == documents_.end() ? frontend::syntax::read_source(path)
                                  : frontend::syntax::make_source(path, open->second.text);
}

Workspace::Analysis Workspace::analyse(const std::string& path) {
  const auto load = [this](const std::string& file) {
    std::error_code missing;
    const fs::file_time_type time = fs::last_write_time(file, missing);
    if (missing || !data_.contains(file) || data_[file].first != time)
      data_[file] = {time, runtime::read_data_file(file).value};
    return data_[file].second;
  };
  const auto open = documents_.find(path);
  if (open != documents_.end() && open->second.analysis) return open->second.analysis;
  const auto analysis = std::make_shared<const frontend::Analysis>(
      source_at(path),
      frontend::Options{.load = load, .read_source = std::bind_front(&Workspace::source_at, this)});
  if (open != documents_.end()) open->second.analysis = analysis;
  return analysis;
}

Workspace::Analysis Workspace::analysis_of(const std::string& uri) { return analyse(path_of(uri)); }

std::vector<Workspace::Analysis> Workspace::analyses_beside(const std::string& path, std::string_view word) {
  const fs::path folder = fs::path(path).parent_path();
  std::set<std::string> paths;
  for (const auto& [other, document] : documents_) {
    if (fs::path(other).parent_path() == folder) paths.insert(other);
  }
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.path().extension() == ".tdl" && entry.is_regular_file(unreadable)) paths.insert(entry.path());
  }
  std::vector<Analysis> all;
  for (const std::string& other : paths) {
    try {
      if (source_at(other)->text.find(word) != std::string::npos && analyse(other)->reads(path))
        all.push_back(analyse(other));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what cannot be read imports nothing
    }
  }
  return all;
}

std::vector<Workspace::Analysis> Workspace::open_analyses() {
  std::vector<Analysis> all;
  for (const auto& [path, document] : documents_) all.push_back(analyse(path));
  return all;
}

std::vector<std::pair<std::string, Json>> Workspace::take_stale() {
  std::vector<std::pair<std::string, Json>> stale;
  for (auto& [path, document] : documents_) {
    if (std::exchange(document.is_stale, false) && !is_library_copy(path))
      stale.emplace_back(document.uri, document.version);
  }
  return stale;
}

/// The front end drops one, but an editor that sends it counts it.
bool Workspace::has_byte_order_mark(const std::string& path) const {
  return documents_.contains(path) && documents_.at(path).text.starts_with(byte_order_mark);
}

Json Workspace::range_of(const frontend::Analysis& analysis, const Location& location) const {
  const auto position = [&](std::size_t offset) {
    Json found = position_in(analysis.text_of(location), offset);
    if (found["line"] == 0 && has_byte_order_mark(location.file->path))
      found["character"] = found["character"].get<int>() + 1;
    return found;
  };
  return {{"start", position(location.begin)}, {"end", position(location.end)}};
}

std::size_t Workspace::offset_of(const frontend::Analysis& analysis, const Json& position) const {
  const int shift = position.at("line") == 0 && has_byte_order_mark(analysis.file().path) ? 1 : 0;
  return offset_in(
      analysis.file().text,
      {{"line", position.at("line")}, {"character", position.at("character").get<std::int64_t>() - shift}});
}

std::string Workspace::uri_of(const Location& location) const {
  const std::string& path = location.file->path;
  if (documents_.contains(path)) return documents_.at(path).uri;
  return uri_of_path(path.starts_with('/') ? path : written_out(*location.file));
}

bool Workspace::is_library_copy(const std::string& path) { return path.starts_with(library_folder()); }

}  // namespace tdl::cli::lsp
