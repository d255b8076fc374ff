#pragma once
#include <optional>
#include <string>
#include <vector>

namespace tdl::testing {

/// A program and what it must give, which its comments state.
struct Case {
  std::string label;
  std::string path;  // absolute
  std::string text;  // padded with empty lines, so that positions are those in the file
  bool is_from_document = false;

  std::optional<std::string> result;    // # result: LITERAL
  std::optional<std::string> output;    // # output: LINE
  std::vector<std::string> errors;      // # error: TEXT
  std::vector<std::string> warnings;    // # warning: TEXT
  std::vector<int> error_lines;         // those that end in `# here`
  std::vector<std::string> gradchecks;  // # gradcheck: FUNC [NAME=VALUE...]

  bool expects_anything() const {
    return result || output || !errors.empty() || !warnings.empty() || !gradchecks.empty();
  }
};

/// The cases of a .tdl file, the ```tdl blocks of a .md file, or those of all such files in a folder.
/// A .tdl file that has no `# case:` line, no `main` and expects nothing is a module for others to import.
std::vector<Case> find_cases(const std::string& path);

}  // namespace tdl::testing
