#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

/// Installs, then moves the installation. Every path has a space in it.
class Installation : public Shell {
 protected:
  void SetUp() override {
    output_of(R"(
      for part in tdl cmake; do cmake --install "$BUILD" --prefix first --component $part; done
      mv first 'moved tdl'
      cp -r "$ROOT"/examples/controller 'my project')");
    EXPECT_EQ(run(R"(grep -rlF -e "$ROOT" -e "$HOME" 'moved tdl'/share)").output, "");
  }

  void configure_and_build(const std::string& generator) const {
    output_of(R"(cmake -S 'my project' -B 'my build' -DCMAKE_PREFIX_PATH="$PWD/moved tdl" -G )" + generator);
    rebuild();
  }

  std::string rebuild() const { return output_of("cmake --build 'my build'"); }
};

TEST_F(Installation, BuildsTheControllerAndFollowsItsImports) {
  configure_and_build("Ninja");
  EXPECT_TRUE(contains(output_of("'my build'/controller"), "The pole is balanced."));
  EXPECT_TRUE(contains(rebuild(), "no work to do"));
  output_of("sed -i 's/gravity = 9.8/gravity = nan/' 'my project'/dynamics.tdl");
  rebuild();
  EXPECT_TRUE(contains(run("'my build'/controller").output, "The pole fell."));
}

TEST_F(Installation, BuildsAStaticLibraryWithOptionsAndFollowsWhatItLoads) {
  write("my project/CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.21)
    project(p C)
    find_package(tdl 0.1 REQUIRED)
    tdl_add_library(m STATIC m.tdl TARGET [[{"kind": "llvm", "threads": 2}]] SIZES M=1000 N=1000)
    add_executable(main main.c)
    target_link_libraries(main m))");
  write("my project/m.tdl",
        R"(export def f(x: f32[M, N]) { save("y.npz", x[0]); f64(sum(exp(x))) * sum(load("k.csv")) })");
  write("my project/k.csv", "2\n");
  write("my project/main.c", R"(#include <stdio.h>
    #include "m.h"
    float x[1000000];
    int main(void) { double y; return m_f(x, &y) || !printf("%g", y); })");
  configure_and_build("'Unix Makefiles'");
  EXPECT_EQ(output_of("'my build'/main"), "2e+06");
  write("my project/k.csv", "3\n");
  rebuild();
  EXPECT_EQ(output_of("'my build'/main"), "3e+06");
}

}  // namespace
}  // namespace tdl::testing
