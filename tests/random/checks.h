#pragma once
#include <cstdint>
#include <string>
#include <vector>

namespace tdl::testing {

struct Verdict {
  enum class Kind : std::uint8_t {
    agreed,
    faulted,   // the program stops with an error, and compiled code stayed within its buffers
    unstable,  // some values differ, but by no more than they do when the arguments change in their last bits
    failed
  };
  Kind kind = Kind::agreed;
  std::string failure;  // its first line is the same for other programs that show the same fault
};

/// Runs the function `f` of `source` in each way that `modes` names, and compares the results.
///
/// The first line, such as `# seed=7 A=3 B=0`, gives the size variables and a seed, which decides the
/// arguments and the machines. `f` returns a tuple. The elements of an integer parameter are below its
/// length.
Verdict check(const std::string& source, const std::vector<std::string>& modes);

}  // namespace tdl::testing
