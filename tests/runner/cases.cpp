#include "tests/runner/cases.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/diagnostic.h"

namespace tdl::testing {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> directive(const std::string& line, const std::string& name) {
  const std::string mark = "# " + name + ":";
  const std::size_t start = line.find_first_not_of(' ');
  if (start == std::string::npos || line.compare(start, mark.size(), mark) != 0) return std::nullopt;
  const std::string rest = line.substr(start + mark.size());
  return rest.starts_with(' ') ? rest.substr(1) : rest;
}

void add_line(Case& test, const std::string& line, int number) {
  test.text += line + "\n";
  if (const auto text = directive(line, "result")) test.result = test.result.value_or("") + *text;
  if (const auto text = directive(line, "output")) test.output = test.output.value_or("") + *text + "\n";
  if (const auto text = directive(line, "error")) test.errors.push_back(*text);
  if (const auto text = directive(line, "warning")) test.warnings.push_back(*text);
  if (const auto text = directive(line, "gradcheck")) test.gradchecks.push_back(*text);
  if (line.ends_with("# here")) test.error_lines.push_back(number);
}

std::vector<Case> cases_in_file(const fs::path& path) {
  const bool is_document = path.extension() == ".md";
  std::vector<Case> cases;
  const auto open_case = [&](const std::string& name, int lines_before) {
    cases.push_back({path.string() + name, fs::absolute(path), std::string(lines_before, '\n'), is_document});
  };
  if (!is_document) open_case("", 0);
  bool is_open = !is_document;
  std::ifstream file(path);
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (is_document && line.starts_with("```")) {
      is_open = line == "```tdl";
      if (is_open) open_case(":" + std::to_string(number), number);
      continue;
    }
    if (const auto name = directive(line, "case"); name && !is_document) open_case(":" + *name, number - 1);
    if (is_open) add_line(cases.back(), line, number);
  }
  // What comes before the first case is a comment on the file.
  if (!is_document && !cases[0].expects_anything() && cases[0].text.find("def main") == std::string::npos) {
    cases.erase(cases.begin());
  }
  return cases;
}

}  // namespace

std::vector<Case> find_cases(const std::string& path) {
  if (!fs::exists(path)) throw Error("there is no file or folder " + path);
  if (!fs::is_directory(path)) return cases_in_file(path);
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (entry.path().extension() == ".tdl" || entry.path().extension() == ".md")
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  std::vector<Case> cases;
  for (const fs::path& file : files) std::ranges::move(cases_in_file(file), std::back_inserter(cases));
  return cases;
}

}  // namespace tdl::testing
