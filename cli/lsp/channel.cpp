#include "cli/lsp/channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <regex>

#include "base/diagnostic.h"
#include "runtime/terminal.h"

namespace tdl::cli::lsp {

bool Channel::read_more() {
  std::array<char, 65536> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer.data(), buffer.size()));
  if (count > 0) unread_.append(buffer.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::optional<std::string> Channel::receive() {
  constexpr std::size_t longest_header = 4096;
  constexpr std::string_view blank_line = "\r\n\r\n";
  while (unread_.find(blank_line) == std::string::npos && unread_.size() < longest_header) {
    if (!read_more()) return std::nullopt;
  }
  const std::string header = unread_.substr(0, std::min(unread_.find(blank_line), longest_header));
  static const std::regex field(R"(content-length: *(\d{1,9})\b)", std::regex::icase);
  std::smatch length;
  if (header.size() == longest_header || !std::regex_search(header, length, field))
    throw Error("a message has no Content-Length below 10^9; `tdl lsp` is for an editor to start");
  const std::size_t start = header.size() + blank_line.size();
  const std::size_t end = start + std::stoul(length[1]);
  while (unread_.size() < end) {
    if (!read_more()) return std::nullopt;
  }
  std::string body = unread_.substr(start, end - start);
  unread_.erase(0, end);
  return body;
}

bool Channel::has_input() const {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return !unread_.empty() || poll(&input, 1, 0) > 0;
}

void Channel::send(Json message) {
  message["jsonrpc"] = "2.0";
  const std::string body = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  runtime::standard_output().write(fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body));
}

}  // namespace tdl::cli::lsp
