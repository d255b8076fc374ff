#pragma once
#include <filesystem>
#include <map>
#include <memory>

#include "cli/lsp/channel.h"
#include "frontend/editor/analysis.h"

namespace tdl::cli::lsp {

/// The protocol counts lines from 0, and UTF-16 units along them.
Json position_in(std::string_view text, std::size_t offset);
/// A position past the end of its line means that end.
std::size_t offset_in(std::string_view text, const Json& position);

/// The open documents, and the files around them.
class Workspace {
 public:
  using Analysis = std::shared_ptr<const frontend::Analysis>;

  void open(const std::string& uri, const std::string& text, const Json& version);
  void change(const std::string& uri, const Json& changes, const Json& version);
  void close(const std::string& uri);
  /// Says that anything on the disk may have changed.
  void refresh();

  Analysis analysis_of(const std::string& uri);
  /// Those of all the files that can import the one at `path`, or be it: they are in its folder.
  std::vector<Analysis> analyses_beside(const std::string& path, std::string_view word);
  std::vector<Analysis> open_analyses();
  /// Of the open documents whose problems may have changed since this was last asked.
  std::vector<std::pair<std::string, Json>> take_stale();

  Json range_of(const frontend::Analysis& analysis, const Location& location) const;
  /// A module of the library is first written out, since it is in no file.
  std::string uri_of(const Location& location) const;
  std::size_t offset_of(const frontend::Analysis& analysis, const Json& position) const;
  /// The whole text, as the editor has it.
  const std::string& text_of(const std::string& uri) const { return documents_.at(path_of(uri)).text; }
  static bool is_library_copy(const std::string& path);

 private:
  struct Document {
    std::string uri;
    std::string text;
    Json version;
    Analysis analysis;
    bool is_stale = true;
  };

  static std::string path_of(const std::string& uri);
  void invalidate(const std::string& path);
  std::shared_ptr<const SourceFile> source_at(const std::string& path) const;
  Analysis analyse(const std::string& path);
  bool has_byte_order_mark(const std::string& path) const;

  std::map<std::string, Document> documents_;  // by path
  std::map<std::string, std::pair<std::filesystem::file_time_type, Tree>> data_;
};

}  // namespace tdl::cli::lsp
