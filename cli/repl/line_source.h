#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tdl::cli {

/// Where the REPL's input comes from.
class LineSource {
 public:
  virtual ~LineSource() = default;

  /// The next line without its end, or all the lines of a paste; nothing at the end of the input. Throws
  /// Interrupted at Ctrl-C.
  virtual std::optional<std::string> read(bool continues_entry) = 0;
  /// Whether more input has already arrived.
  virtual bool has_more() = 0;
  virtual void remember(const std::string& /*entry*/) {}
};

/// The word that ends a line, and all that it could become.
struct Completions {
  std::string word;
  std::vector<std::string> candidates;
};
using Completer = std::function<Completions(const std::string& line)>;

/// Standard input as it comes, with no prompts.
std::unique_ptr<LineSource> make_plain_source();
/// The terminal, with editing, history and completion.
std::unique_ptr<LineSource> make_line_editor(Completer completer);

bool is_input_waiting();

}  // namespace tdl::cli
