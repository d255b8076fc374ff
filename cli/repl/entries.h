#pragma once
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/repl/line_source.h"

namespace tdl::cli {

struct Definition {
  std::vector<std::string> names;
  bool is_constant;
};

/// Cuts input into entries: a command, or a definition or statement with the comment above it.
class EntryReader {
 public:
  /// Whether a name means something already.
  using IsDefined = std::function<bool(const std::string& name)>;
  /// Whether a text would be accepted as one entry.
  using IsValid = std::function<bool(const std::string& text)>;

  EntryReader(LineSource& source, IsDefined is_defined, IsValid is_valid)
      : source_(source), is_defined_(std::move(is_defined)), is_valid_(std::move(is_valid)) {}

  /// A paste that is valid as a whole is one entry. So is a definition with those after it that it needs, if
  /// they have already arrived, so that a file's order stays free when it is piped or typed in at once.
  std::optional<std::string> next();
  /// Forgets what has been read ahead.
  void discard();

 private:
  struct Entry {
    std::string text;
    std::optional<Definition> definition;
  };

  /// Returns whether a line is ready.
  bool fetch(bool continues_entry);
  std::optional<std::string> read_entry();
  /// Queues another entry, if it has begun to arrive.
  bool read_ahead();
  bool continues_after_brace(const std::string& text);
  std::string with_needed_definitions(Entry entry);

  LineSource& source_;
  IsDefined is_defined_;
  IsValid is_valid_;
  std::deque<std::string> lines_;
  std::deque<Entry> entries_;
  bool has_ended_ = false;
};

/// The entry from its first line that is no comment.
std::string without_leading_comments(std::string_view entry);
bool is_name_character(char byte);

}  // namespace tdl::cli
