// Libraries for CUDA, on the simulated driver.
#include "tests/unit/cli/libraries.h"

namespace tdl::testing {
namespace {

class GpuLibrary : public Libraries {
 protected:
  const std::string simulated = "LD_LIBRARY_PATH=$BUILD/simulator ";
  const std::string without_device = simulated + "TDL_SIMULATOR_DEVICES=0 ";
};

TEST_F(GpuLibrary, TakesHostPointersAsOnTheCpu) {
  build("signatures", ".so", "--target cuda");
  EXPECT_EQ(output_of(simulated + "./caller"), "done\n");
  EXPECT_EQ(needs("libsignatures.so"), "");
  output_of("c++ -Wall -Wextra -pedantic -Werror -fsyntax-only -x c++ signatures.h");
}

TEST_F(GpuLibrary, FtzFlushesOnlyF32) {
  build("subnormals", ".so", "--target cuda");
  EXPECT_EQ(output_of(simulated + "./caller"), "results 0, operands 0, f64 0\n");
  build("subnormals", ".so", "--target 'cuda -ftz'");
  EXPECT_EQ(output_of(simulated + "./caller"), "results 1, operands 1, f64 0\n");
}

TEST_F(GpuLibrary, TakesDevicePointersWithoutWaiting) {
  build("device", ".a", "--target nvidia/nvidia-h100",
        R"(cc -I"$ROOT" -Wl,--no-as-needed "$BUILD"/simulator/libcuda.so)");
  EXPECT_EQ(output_of(simulated + "./caller"), "done\n");
}

TEST_F(GpuLibrary, UsesItsCpuCodeOnlyIfItHasSomeAndThereIsNoDevice) {
  const std::string launches = "TDL_SIMULATOR_TRAFFIC=1 ./caller";
  build("signatures", ".so", R"(--target '{"cpu": "llvm", "cuda": "cuda -arch=sm_80"}')");
  EXPECT_TRUE(contains(errors_of(simulated + launches, 0), "instructions="));
  EXPECT_EQ(errors_of(without_device + launches, 0), "");
  EXPECT_EQ(output_of("./caller"), "done\n");

  write("m.tdl", "export def f(x: f32[N]) { x * 2 }");
  write("m.c",
        "#include \"m.h\"\n#include <stdio.h>\n"
        "int main(void) { float x = 1; return m_f(1, &x, &x) ? fputs(m_last_error(), stderr), 1 : 0; }");
  build("m", ".so", "--target cuda");
  EXPECT_TRUE(contains(errors_of(without_device + "./caller", 1), "m.tdl:1:12: error: m_f: "));
  EXPECT_TRUE(
      contains(output_of("tdl compile m.tdl --target 'cuda -arch=sm_90' --emit ptx"), ".target sm_90"));
  EXPECT_EQ(output_of(without_device + R"(tdl run m.tdl f x=[1] --target '{"cpu": "llvm", "cuda": "cuda"}')"),
            "[2.0]\n");
  EXPECT_EQ(output_of("tdl compile signatures.tdl --emit ptx | grep -c '^.version'"), "1\n");
  write("m.tdl", "export def f(x: f32) { x }\nexport def f_cuda(x: f32) { x }");
  EXPECT_TRUE(contains(errors_of("tdl compile m.tdl --target cuda", 1), "with device pointers"));
}

}  // namespace
}  // namespace tdl::testing
