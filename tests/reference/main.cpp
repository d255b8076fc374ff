// Prints docs/library.md. Run from the repository's root, it also fails if a public name of the standard
// library has no doc comment, or is used by no program in tests/programs/library.
#include <fmt/core.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/text.h"
#include "frontend/program.h"

namespace tdl::testing {
namespace {

using frontend::Description;

/// The plain and dotted names in the tests' code.
std::set<std::string> tested_names() {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("tests/programs/library")) {
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      const std::vector<std::string> words = split(line.substr(0, line.find('#')), " ()[]{},:;|+-*/@<>=");
      names.insert(words.begin(), words.end());
    }
  }
  return names;
}

void print_module(const std::string& module, const std::vector<Description>& descriptions) {
  fmt::print("\n## {}\n\n{}\n\n| name | meaning |\n| --- | --- |\n", module, descriptions[0].documentation);
  for (std::size_t k = 1; k < descriptions.size(); ++k) {
    const Description& entry = descriptions[k];
    const std::string& title = entry.kind == Description::Kind::function ? entry.signature : entry.name;
    const auto cell = [](const std::string& text) {
      return join(split(join(split(text, " \n"), " "), "|"), "\\|");
    };
    fmt::print("| `{}` | {} |\n", cell(title), cell(entry.documentation));
  }
}

/// Returns the faults that it finds.
std::vector<std::string> print_reference() {
  fmt::print(
      "# Standard library\n\n"
      "The library is written in TDL, in [`stdlib/`](../stdlib). This page is made from its doc comments by\n"
      "`build/library_reference > docs/library.md`.\n\n");
  for (const std::string& module : frontend::library_modules()) fmt::print("- [{0}](#{0})\n", module);

  const std::set<std::string> tested = tested_names();
  std::vector<std::string> faults;
  for (const std::string& module : frontend::library_modules()) {
    const std::vector<Description> descriptions = frontend::describe_library_module(module);
    print_module(module, descriptions);
    for (const Description& entry : descriptions) {
      const bool is_module = entry.kind == Description::Kind::module;
      const std::string name = is_module || module == "prelude" ? entry.name : module + "." + entry.name;
      if (entry.documentation.empty()) faults.push_back(fmt::format("`{}` has no doc comment", name));
      if (!is_module && !tested.contains(name)) faults.push_back(fmt::format("`{}` is in no test", name));
    }
  }
  return faults;
}

}  // namespace
}  // namespace tdl::testing

int main() {
  const std::vector<std::string> faults = tdl::testing::print_reference();
  for (const std::string& fault : faults) fmt::print(stderr, "{}\n", fault);
  return faults.empty() ? 0 : 1;
}
