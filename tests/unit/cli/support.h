// For tests that use the executable as a user would. They run from the repository's root.
#pragma once
#include <gtest/gtest.h>

#include <string>

#include "runtime/file_system.h"
#include "tests/unit/contains.h"

namespace tdl::testing {

struct Outcome {
  int status = 0;
  std::string output;
  std::string errors;
};

/// Gives each test a folder of its own, which is also its home.
class Shell : public ::testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const;
  std::string read(const std::string& name) const;

  /// `command` as a script for `sh` that has `tdl` on its path, and the repository's root in $ROOT.
  std::string script(const std::string& command) const;
  Outcome run(const std::string& command) const;
  /// What the command prints. The test fails unless it succeeds.
  std::string output_of(const std::string& command) const;
  /// What the command complains of. The test fails unless it exits with `status`.
  std::string errors_of(const std::string& command, int status) const;

  runtime::TemporaryFolder folder;
};

}  // namespace tdl::testing
