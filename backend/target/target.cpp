#include "backend/target/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "base/diagnostic.h"
#include "base/spelling.h"
#include "base/text.h"

namespace tdl {
namespace {

constexpr int most_threads = 256;

Error unknown(std::string_view what, const std::string& name, const std::vector<std::string>& valid) {
  std::vector<Note> notes = suggest_nearest(name, valid);
  notes.push_back({Note::Kind::note, fmt::format("the {}s are {}", what, join(valid, ", "))});
  return Error(fmt::format("there is no {} '{}'", what, name), {}, notes);
}

int parse_threads(std::string_view text) {
  int threads = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), threads);
  if (failure != std::errc() || end != text.end() || threads < 1 || threads > most_threads) {
    throw Error(fmt::format("-threads takes a number from 1 to {}, not '{}'", most_threads, text));
  }
  return threads;
}

/// Their order stays, because a feature can imply others.
std::string parse_features(std::string_view text) {
  const std::vector<std::string> features = split(text, ",");
  for (const std::string& feature : features) {
    if (feature.size() < 2 || (feature[0] != '+' && feature[0] != '-')) {
      throw Error(fmt::format(
          "each feature of -mattr starts with + or -, as in +avx2,-fma, but '{}' does not", feature));
    }
  }
  return join(features, ",");
}

void set_option(Target& target, const std::string& key, const std::string& value) {
  const std::vector<std::string> keys{"-mtriple", "-mcpu", "-mattr", "-threads"};
  if (std::ranges::count(keys, key) == 0) throw unknown("target option", key, keys);
  if (value.empty()) throw Error(fmt::format("{0} needs a value, written {0}=VALUE", key));
  if (key == "-mtriple") target.triple = value;
  if (key == "-mcpu") target.cpu = value == "native" ? "" : value;
  if (key == "-mattr") target.features = parse_features(value);
  if (key == "-threads") target.threads = parse_threads(value);
}

}  // namespace

Target parse_target(const std::string& text) {
  const std::vector<std::string> words = split(text, " \t");
  const std::string kind = words.empty() ? "" : words[0];
  if (kind != "interp" && kind != "llvm") throw unknown("target", kind, {"interp", "llvm"});
  Target target{kind == "interp" ? Target::Kind::interp : Target::Kind::llvm};
  std::set<std::string> seen;
  for (std::size_t k = 1; k < words.size(); ++k) {
    if (kind == "interp")
      throw Error(fmt::format("the target interp takes no options, but has '{}'", words[k]));
    const std::string word = words[k].substr(words[k].starts_with("--") ? 1 : 0);
    const std::string key = word.substr(0, word.find('='));
    set_option(target, key, word.substr(std::min(key.size() + 1, word.size())));
    if (!seen.insert(key).second) throw Error(fmt::format("the target gives {} twice", key));
  }
  return target;
}

std::string to_string(const Target& target) {
  std::string text = target.kind == Target::Kind::interp ? "interp" : "llvm";
  if (!target.triple.empty()) text += " -mtriple=" + target.triple;
  if (!target.cpu.empty()) text += " -mcpu=" + target.cpu;
  if (!target.features.empty()) text += " -mattr=" + target.features;
  if (target.threads != 0) text += fmt::format(" -threads={}", target.threads);
  return text;
}

}  // namespace tdl
