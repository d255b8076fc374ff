// The syntax of targets: words and JSON are two spellings of one list of settings.
#pragma once
#include <optional>
#include <string>
#include <vector>

namespace tdl {

struct Setting {
  std::string key;                   // without dashes
  std::optional<std::string> value;  // a list is joined by commas, and a nested target is its text
};

struct Settings {
  std::vector<Setting> items;  // a first word is the item "kind"
  bool is_json = false;
};

/// Throws an Error if `text` is malformed or gives a key twice.
Settings read_settings(const std::string& text);

}  // namespace tdl
