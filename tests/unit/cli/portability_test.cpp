// Libraries on other CPUs than this one, which qemu-user plays.
#include "tests/unit/cli/libraries.h"

namespace tdl::testing {
namespace {

class OtherCpus : public Libraries {
 protected:
  /// Runs kernels.c, and gives the CPU that it used. Its numbers must be the interpreter's.
  std::string chosen_cpu(const std::string& emulator) {
    if (expected_.empty())
      expected_ = numbers(output_of("tdl run kernels.tdl summary n=301 --target interp"));
    const std::string output = output_of(emulator + " ./caller");
    const std::vector<double> actual = numbers(output);
    for (std::size_t k = 0; k < actual.size(); ++k)
      EXPECT_NEAR(actual[k], expected_[k], 1e-5 * expected_[k]) << output;
    return output.substr(0, output.find(' '));
  }

 private:
  static std::vector<double> numbers(const std::string& text) {
    std::vector<double> all;
    for (std::size_t k = text.find('['); k != std::string::npos; k = text.find(',', k + 1))
      all.push_back(std::stod(text.substr(k + 1)));
    EXPECT_EQ(all.size(), 5) << text;
    all.resize(5);
    return all;
  }

  std::vector<double> expected_;
};

#ifdef __x86_64__
TEST_F(OtherCpus, OneLibraryPicksTheBestCodeThatRuns) {
  build("kernels", ".so", "--target 'llvm -mcpu=x86-64-v2,x86-64-v4,x86-64-v3'");
  EXPECT_EQ(chosen_cpu("qemu-x86_64 -cpu Nehalem"), "x86-64-v2");
  EXPECT_EQ(chosen_cpu("qemu-x86_64 -cpu Haswell"), "x86-64-v3");
  EXPECT_EQ(chosen_cpu("qemu-x86_64 -cpu Haswell,-xsave"), "x86-64-v2");
  EXPECT_TRUE(chosen_cpu("").starts_with("x86-64-v"));

  const Outcome refused = run("qemu-x86_64 -cpu core2duo ./caller");
  EXPECT_EQ(refused.status, 3);
  EXPECT_TRUE(contains(refused.output, "kernels.tdl:8:12: error: kernels_summary: this CPU lacks sse4.1"));
}

TEST_F(OtherCpus, TheirCodeSharesOneCopyOfTheWeights) {
  output_of(R"(
    echo 'def main() { sin(arange(100000)) }' > w.tdl; tdl run w.tdl -o w.npy --target interp
    echo 'export def f(i: i64) { load("w.npy")[i] }' | tdl compile - -o libw.so --target 'llvm -mcpu=x86-64,haswell')");
  EXPECT_NEAR(static_cast<double>(read("libw.so").size()), 450'000, 50'000);
}

TEST_F(OtherCpus, CrossCompilesForAarch64) {
  const std::string target = "--target 'llvm -mtriple=aarch64-linux-gnu -mattr=+neon'";
  const std::string emulator = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
  build("kernels", ".so", target, "aarch64-linux-gnu-gcc");
  EXPECT_EQ(chosen_cpu(emulator), "generic");
  build("signatures", ".a", target, "aarch64-linux-gnu-gcc");
  EXPECT_EQ(output_of(emulator + " ./caller"), "done\n");

  build("kernels", ".so", "--target 'llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a53,a64fx'",
        "aarch64-linux-gnu-gcc");
  EXPECT_EQ(chosen_cpu(emulator + " -cpu cortex-a72"), "cortex-a53");
  EXPECT_EQ(chosen_cpu(emulator + " -cpu a64fx"), "a64fx");

  EXPECT_TRUE(
      contains(errors_of("CC=cc tdl compile faults.tdl -o libf.a " + target, 1), "another architecture"));
  EXPECT_TRUE(contains(errors_of("tdl compile effects.tdl " + target, 1), "cannot print"));
}

TEST_F(OtherCpus, FtzWorksOnAarch64) {
  build("subnormals", ".so", "--target 'llvm -mtriple=aarch64-linux-gnu -threads=2 -ftz'",
        "aarch64-linux-gnu-gcc");
  EXPECT_EQ(output_of("qemu-aarch64 -L /usr/aarch64-linux-gnu ./caller"), "results 1, operands 1, f64 1\n");
}
#endif

}  // namespace
}  // namespace tdl::testing
