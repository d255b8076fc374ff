#pragma once
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tdl::cli {

/// A command's words, sorted out.
struct Invocation {
  std::vector<std::string> operands;
  std::vector<std::string> assignments;  // NAME=VALUE
  std::map<std::string, std::vector<std::string>> options;

  std::vector<std::string> all(const std::string& option) const;
  std::string one(const std::string& option, const std::string& otherwise = "") const;
};

struct Option {
  const char* name;   // then a comma and a letter, if it has a short form
  const char* value;  // null for a switch

  const char* help;
  bool repeats = false;
};

struct Command {
  std::string name;
  std::vector<std::string_view>
      operands;  // an optional one is in brackets, and one that repeats ends in `...`
  bool takes_assignments;
  std::vector<Option> options;
  std::string_view summary;
  std::string_view details;
  std::string_view examples;
  int (*run)(const Invocation&);
};

const std::vector<Command>& commands();

}  // namespace tdl::cli
