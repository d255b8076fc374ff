#include "ir/printer/names.h"

#include <algorithm>
#include <cctype>

#include "ir/printer/expression.h"

namespace tdl::ir::printer {
namespace {

bool is_digit(char character) { return std::isdigit(static_cast<unsigned char>(character)) != 0; }

}  // namespace

std::string identifier(std::string text) {
  std::ranges::replace_if(text, [](char character) { return !is_name_character(character); }, '_');
  return text.empty() || is_digit(text[0]) ? "_" + text : text;
}

bool Names::is_free(const std::string& name) const { return !taken_.contains(name) && !is_reserved(name); }

void Names::claim(const std::string& name) {
  if (taken_.insert(name).second) order_.push_back(name);
}

std::string Names::fresh(const std::string& hint) {
  std::string name = identifier(hint);
  while (hint.empty() && !is_free(name)) name = "t" + std::to_string(++temporaries_);
  const std::string stem = is_digit(name.back()) ? name + "_" : name;
  for (int number = 2; !is_free(name); ++number) name = stem + std::to_string(number);
  claim(name);
  return name;
}

std::string Names::fresh_index(const std::string& hint) {
  if (!hint.empty() && is_free(hint)) return fresh(hint);
  for (const char* name : {"i", "j", "k", "l", "m", "n", "p", "q", "r", "s"}) {
    if (is_free(name)) return fresh(name);
  }
  return fresh("i");
}

void Names::release(std::size_t mark) {
  for (; order_.size() > mark; order_.pop_back()) taken_.erase(order_.back());
}

}  // namespace tdl::ir::printer
