#pragma once
#include "tests/unit/cli/support.h"

namespace tdl::testing {

class Libraries : public Shell {
 protected:
  /// Builds tests/libraries/NAME.tdl with tdl's `options`, and NAME.c against it as `caller`.
  void build(const std::string& name, const std::string& suffix, const std::string& options = "",
             const std::string& compiler = "cc") const {
    output_of("cp \"$ROOT\"/tests/libraries/* .\ntdl compile " + name + ".tdl -o lib" + name + suffix + " " +
              options + "\n" + compiler + " -std=c99 -Wall -Wextra -pedantic -Werror " + name +
              ".c $(sed -n 's/.*Link with \\(.*\\)\\.$/\\1/p' " + name +
              ".h) -pthread -Wl,-rpath,'$ORIGIN' -o caller");
  }

  std::string call_from_c(const std::string& name, const std::string& suffix) const {
    build(name, suffix);
    return output_of("./caller");
  }

  /// The libraries that `file` needs, other than libc and libm.
  std::string needs(const std::string& file) const {
    return run("readelf -d " + file +
               R"( | sed -n 's/.*NEEDED.*\[\([^.]*\).*/\1/p' | grep -vE '^lib[cm]$|^ld-')")
        .output;
  }
};

}  // namespace tdl::testing
