#include "driver/dependencies.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/diagnostic.h"

namespace tdl::driver {
namespace {

std::string escaped(const std::string& path) {
  if (path.find_first_of("\n\r") != std::string::npos)
    throw Error(fmt::format("a dependency file cannot name '{}', which holds a line end", path));
  std::string text;
  for (const char byte : path) {
    if (byte == ' ' || byte == '\t' || byte == '#') text += '\\';
    if (byte == '$') text += '$';
    text += byte;
  }
  return text;
}

}  // namespace

std::string dependency_rule(const std::string& product, const std::vector<std::string>& inputs) {
  std::string rule = escaped(product) + ":";
  for (const std::string& input : inputs) rule += " " + escaped(std::filesystem::absolute(input));
  return rule + "\n";
}

}  // namespace tdl::driver
