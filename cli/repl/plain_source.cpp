#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/diagnostic.h"
#include "cli/repl/line_source.h"
#include "frontend/limits.h"

namespace tdl::cli {
namespace {

/// Has its own buffer because stdio's would hide whether a read is going to wait.
class PlainSource : public LineSource {
 public:
  std::optional<std::string> read(bool /*continues_entry*/) override {
    std::size_t end = buffer_.find_first_of("\r\n");
    // A carriage return may be the first half of a line's end.
    while (end == std::string::npos || (end + 1 == buffer_.size() && buffer_[end] == '\r')) {
      const std::size_t searched = std::min(end, buffer_.size());
      if (searched > frontend::limits::source_bytes)
        throw Error("a line of the input is longer than the limit of 64 MiB");
      if (!fill()) break;
      end = buffer_.find_first_of("\r\n", searched);
    }
    if (buffer_.empty()) return std::nullopt;
    std::string line = buffer_.substr(0, end);
    buffer_.erase(0, line.size() + (buffer_.compare(line.size(), 2, "\r\n") == 0 ? 2 : 1));
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    return line;
  }

  bool has_more() override { return !buffer_.empty() || is_input_waiting(); }

 private:
  bool fill() {
    std::array<char, 1 << 16> bytes;
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count > 0) buffer_.append(bytes.data(), static_cast<std::size_t>(count));
    return count > 0;
  }

  std::string buffer_;
};

}  // namespace

std::unique_ptr<LineSource> make_plain_source() { return std::make_unique<PlainSource>(); }

bool is_input_waiting() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, 0) > 0;
}

}  // namespace tdl::cli
