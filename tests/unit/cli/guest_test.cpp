// What a library asks of the process that it is loaded into.
#include <fmt/core.h>

#include "tests/unit/cli/libraries.h"

namespace tdl::testing {
namespace {

class Guest : public Libraries {
 protected:
  void build_host() const {
    output_of(R"(cp "$ROOT"/tests/libraries/* .; tdl compile host.tdl; cp libhost.so copy.so
                 cc -fopenmp host.c -ldl -o host)");
  }
};

TEST_F(Guest, LibrariesShareWorkersWhoseNumberOpenMPsControlsSet) {
  build_host();
  EXPECT_EQ(output_of("OMP_NUM_THREADS=3 ./host plain"), "3\n");
  EXPECT_EQ(output_of("OMP_NUM_THREADS=3 ./host set"), "5\n");
  EXPECT_EQ(output_of("OMP_NUM_THREADS=3 OMP_THREAD_LIMIT=2 ./host plain"), "2\n");
  EXPECT_EQ(output_of("OMP_NUM_THREADS=3 ./host inside"), "2\n");
  EXPECT_EQ(output_of("OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive ./host fork"), "3\n");
}

TEST_F(Guest, NeedsNothingOfTheHostsOpenMP) {
  build_host();
  write("old.c", "void omp_set_num_threads(int count) {}");
  write("old.map", "OMP_1.0 { omp_set_num_threads; };");
  output_of(R"(cc -shared -fPIC old.c -Wl,-soname=libgomp.so.1,--version-script=old.map -o libgomp.so.1
               cc host.c ./libgomp.so.1 -ldl -pthread -Wl,-rpath,'$ORIGIN' -o host)");
  EXPECT_EQ(output_of("OMP_NUM_THREADS=4,2 ./host plain"), "4\n");
  EXPECT_EQ(
      output_of(
          R"sh(OMP_NUM_THREADS=many taskset -c "$(taskset -cp $$ | grep -o '[0-9]*$')" ./host plain)sh"),
      "1\n");
}

TEST_F(Guest, AStaticLibraryMayBeInAPlugInThatIsClosed) {
  build_host();
  output_of(R"(tdl compile host.tdl -o libhost.a --target 'llvm -threads=2'
               cc -shared -u host_total libhost.a -lm -pthread -o one.so; cp one.so two.so; ./host plug-ins)");
}

TEST_F(Guest, AStaticLibraryLinksCleanlyIntoAStaticProgram) {
  build("subnormals", ".a", "", "cc -static -Wl,--fatal-warnings");
  EXPECT_EQ(output_of("./caller"), "results 0, operands 0, f64 0\n");
}

TEST_F(Guest, ThePoolIsBoundedAndCanBeReleased) {
  build("memory", ".so");
  output_of("./caller tapes");
}

/// An export for each thing that could take stack: threads, small tensors, long code, effects and many
/// leaves.
std::string hungry_program(const std::string& effects) {
  const auto repeated = [](int count, const char* pattern) {
    std::string text;
    for (int k = 0; k < count; ++k) text += fmt::format(fmt::runtime(pattern), k, k + 1);
    return text;
  };
  const std::string signature = "(x: f32[N], at: i64) {\n";
  return "export def threaded" + signature + "sum(exp(x - x[at])) }\n" +  //
         "export def temporaries" + signature + "var v0 = x[at] + f32(zeros((250,)))\n" +
         repeated(60, "var v{1} = v{0}\nv{1}[at + {0}] = 2\n") + "v60[at]" + repeated(60, " + v{0}[at]") +
         " }\n" + "export def checks" + signature + "0" + repeated(1500, " + x[at + {0}]") + " }\n" +  //
         "export def effects" + signature + effects + "x[at] }\n" + "struct Many<N> {" +
         repeated(1500, " f{0}: f32[N],") + " }\n" +
         "export def many_leaves(m: Many<N>) { sum(m.f0 + m.f1499) }\n";
}

TEST_F(Guest, NoCallNeedsMoreStackThanTheHeaderSays) {
  write("stack.tdl", hungry_program("save(\"x.npz\", x[at])\nprint(x[at])\n"));
  build("stack", ".so", "--target 'llvm -threads=2'");
  EXPECT_TRUE(contains(read("stack.h"), "less than 32 kB of stack"));
  EXPECT_EQ(output_of("./caller"), "2.621e+05\n121\n1500\n1.0\n1\n");
}

#ifdef __x86_64__
TEST_F(Guest, NorDoesOneOnAarch64) {
  write("stack.tdl", hungry_program(""));
  build("stack", ".so", "--target 'llvm -mtriple=aarch64-linux-gnu -threads=2'", "aarch64-linux-gnu-gcc");
  EXPECT_EQ(output_of("qemu-aarch64 -L /usr/aarch64-linux-gnu ./caller"), "2.621e+05\n121\n1500\n1\n");
}
#endif

TEST_F(Guest, FtzHoldsOnEveryThreadAndOnlyDuringACall) {
  build("subnormals", ".so", "--target 'llvm -threads=3'");
  EXPECT_EQ(output_of("./caller"), "results 0, operands 0, f64 0\n");
  build("subnormals", ".a", "--target 'llvm -threads=3 -ftz'");
  EXPECT_EQ(output_of("./caller"), "results 1, operands 1, f64 1\n");
}

TEST_F(Guest, FtzHoldsWithoutALibrary) {
  write("m.tdl", "def f(x: f32[N]) { (x * 1e-10, log(x)) }");
  EXPECT_EQ(output_of("tdl run m.tdl f x=[1e-30,1e-40] --target 'llvm -ftz'"),
            output_of("echo 'print((f32([0, 0]), log(f32([1e-30, 0]))))' | tdl"));
}

}  // namespace
}  // namespace tdl::testing
