#include "backend/target/settings.h"

#include <fmt/core.h>

#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "base/diagnostic.h"
#include "base/text.h"

namespace tdl {
namespace {

constexpr std::size_t longest_target = 4096;

using Json = nlohmann::json;

std::string value_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.dump();
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(value_text(item));
  return join(items, ",");
}

std::vector<Setting> read_json(const std::string& text) {
  std::vector<std::set<std::string>> open_objects;
  const auto refuse_repeats = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(value_text(parsed)).second)
      throw Error(fmt::format("the target gives {} twice", parsed.dump()));
    return true;
  };
  std::vector<Setting> items;
  try {
    const Json object = Json::parse(text, refuse_repeats);
    for (const auto& [key, value] : object.items()) {
      if (!value.is_null() && value != Json::array()) items.push_back({key, value_text(value)});
    }
  } catch (const Json::exception& error) {
    const std::string reason = error.what();
    throw Error("the target is not valid JSON:" + reason.substr(reason.find(']') + 1));
  }
  return items;
}

/// Single quotes keep a value's spaces.
std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words{""};
  bool is_quoted = false;
  for (const char byte : text) {
    if (byte == '\'') {
      is_quoted = !is_quoted;
    } else if (is_quoted || std::isspace(static_cast<unsigned char>(byte)) == 0) {
      words.back() += byte;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (is_quoted) throw Error("the target has a quote that is never closed");
  return words;
}

std::vector<Setting> read_words(const std::string& text) {
  const std::vector<std::string> words = split_words(text);
  std::vector<Setting> items{{"kind", words[0]}};
  std::set<std::string> seen{"kind"};
  for (std::size_t k = 1; k < words.size(); ++k) {
    if (!words[k].starts_with('-')) {
      if (items.back().value)
        throw Error(fmt::format("a target's options are written -KEY=VALUE, not '{}'", words[k]));
      items.back().value = words[k];
      continue;
    }
    const std::string word = words[k].substr(words[k].starts_with("--") ? 2 : 1);
    const std::size_t equals = word.find('=');
    Setting& item = items.emplace_back(Setting{word.substr(0, equals)});
    if (equals != std::string::npos) item.value = word.substr(equals + 1);
    if (!seen.insert(item.key).second) throw Error(fmt::format("the target gives -{} twice", item.key));
  }
  return items;
}

}  // namespace

Settings read_settings(const std::string& text) {
  if (text.size() > longest_target)
    throw Error(fmt::format("a target has at most {} bytes, but this has {}", longest_target, text.size()));
  const std::string bare = trimmed(text);
  const bool is_json = bare.starts_with('{');
  return {is_json ? read_json(bare) : read_words(bare), is_json};
}

}  // namespace tdl
