#pragma once
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace tdl::cli::lsp {

using Json = nlohmann::json;

/// The protocol's framed messages, on standard input and output.
class Channel {
 public:
  /// A message's body, or nothing once the input has ended.
  std::optional<std::string> receive();
  /// Whether `receive` has something to start on.
  bool has_input() const;
  static void send(Json message);

 private:
  bool read_more();

  std::string unread_;
};

}  // namespace tdl::cli::lsp
