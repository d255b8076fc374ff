#pragma once
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace tdl {

struct SourceFile {
  std::string path;
  std::string text;  // UTF-8 without a byte-order mark; every line end is '\n'
};

/// A range of bytes in a source file, or nowhere if there is no file.
struct Location {
  std::shared_ptr<const SourceFile> file;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  /// For an operation in a function of one line, the call that a plan or a profile should name instead.
  std::shared_ptr<const Location> helper_call;

  /// Both count from 1; columns count characters.
  int line() const;
  int column() const;
};

/// A remark that follows an error.
struct Note {
  enum class Kind : std::uint8_t { note, help };
  Kind kind = Kind::note;
  std::string message;
  Location location;
};

struct Diagnostic {
  std::string message;
  Location location;
  std::vector<Note> notes;
};

/// `file:line:column: error: …`, the line with a caret, then the notes. Ends with a newline.
std::string render(const Diagnostic& diagnostic, bool colour = false);
/// The same with `warning:`, for what is accepted but probably not meant.
std::string render_warning(const Diagnostic& diagnostic, bool colour = false);

/// A fault in the user's program or data.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, Location location = {}, std::vector<Note> notes = {});
  explicit Error(std::vector<Diagnostic> all);

  std::vector<Diagnostic> diagnostics;  // never empty
};

/// A fault in TDL itself.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Throws an InternalError unless `invariant` holds.
inline void ensure(bool invariant, const char* what) {
  if (!invariant) throw InternalError(what);
}

}  // namespace tdl
