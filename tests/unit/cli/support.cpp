#include "tests/unit/cli/support.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>

namespace tdl::testing {

namespace fs = std::filesystem;

void Shell::write(const std::string& name, const std::string& text) const {
  runtime::write_file(folder / name, {text});
}

std::string Shell::read(const std::string& name) const {
  return std::string(runtime::map_file(folder / name).text());
}

std::string Shell::script(const std::string& command) const {
  // Passed through the environment, so that no path needs quoting.
  setenv("ROOT", fs::current_path().c_str(), 1);
  setenv("BUILD", fs::read_symlink("/proc/self/exe").parent_path().parent_path().c_str(), 1);
  setenv("HOME", folder.path().c_str(), 1);
  return fmt::format("cd; PATH=$BUILD:$PATH; unset NO_COLOR\n{}\n", command);
}

Outcome Shell::run(const std::string& command) const {
  const int status = std::system(script("exec >.output 2>.errors </dev/null\n" + command).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read(".output"), read(".errors")};
}

std::string Shell::output_of(const std::string& command) const {
  const Outcome outcome = run("set -e\n" + command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.output << outcome.errors;
  return outcome.output;
}

std::string Shell::errors_of(const std::string& command, int status) const {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, status) << command << "\n" << outcome.errors;
  return outcome.errors;
}

}  // namespace tdl::testing
