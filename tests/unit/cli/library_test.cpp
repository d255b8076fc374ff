#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

class Library : public Shell {
 protected:
  /// Builds tests/libraries/NAME.tdl, and runs NAME.c against it.
  std::string call_from_c(const std::string& name, const std::string& suffix, const std::string& flags = "") {
    const std::string file = "lib" + name + suffix;
    return output_of("cp \"$ROOT\"/tests/libraries/* .\ntdl compile " + name + ".tdl -o " + file + "\n" +
                     "cc -std=c99 -Wall -Wextra -pedantic -Werror " + name +
                     ".c $(sed -n 's/.*Link with \\(.*\\)\\.$/\\1/p' " + name + ".h) -pthread " + flags +
                     " -o caller\nLD_LIBRARY_PATH=. ./caller");
  }

  const std::string twice = "export def twice(x: f32[N]) { exp(x) * 2 }\n";
};

TEST_F(Library, EveryKindOfSignatureWorksFromC) {
  EXPECT_EQ(call_from_c("signatures", ".so"), "done\n");
  output_of("c++ -Wall -Wextra -pedantic -Werror -fsyntax-only -include complex.h -x c++ signatures.h");
  EXPECT_TRUE(contains(read("signatures.h"), "in   model->layers.weight    f32[L, 2]"));
  EXPECT_TRUE(contains(read("signatures.h"), " * Takes a step. * / Stays a comment."));
}

TEST_F(Library, AStaticOneWorksTheSame) { EXPECT_EQ(call_from_c("signatures", ".a"), "done\n"); }

TEST_F(Library, FaultsAreStatusesAndThreadsAreIndependent) {
  EXPECT_EQ(call_from_c("faults", ".so"), "done\n");
}

TEST_F(Library, AnExportMayPrintSaveAndPlot) {
  for (const char* suffix : {".so", ".a"}) {
    EXPECT_EQ(call_from_c("effects", suffix),
              "step 0 Pair(a=[1.0, 2.0], b=3)\nstep 1 Pair(a=[1.0, 2.0], b=3)\ndone\n");
    EXPECT_EQ(output_of("echo 'print(load(\"saved7.npy\"))' | tdl; rm saved7.npy"), "[1.0, 2.0]\n");
    EXPECT_TRUE(contains(read("drawn.svg"), "<polyline"));
  }
}

TEST_F(Library, ShowsOnlyItsInterfaceAndNeedsOnlyTheCLibraries) {
  write("m.tdl", twice);
  EXPECT_EQ(output_of("tdl compile m.tdl; nm -D --defined-only -j libm.so"),
            "m_last_error\nm_tdl_call\nm_tdl_cpu\nm_tdl_describe\nm_tdl_infer\nm_tdl_shapes\nm_tdl_shapes_"
            "twice\nm_twice\n");
  const std::string other_needs = "readelf -d libm.so | grep NEEDED | grep -vE 'lib[cm].so.6|ld-linux";
  EXPECT_EQ(run(other_needs + "|libgomp'").output, "");
  EXPECT_EQ(run("tdl compile m.tdl --target 'llvm -threads=1'; " + other_needs + "'").output, "");
}

TEST_F(Library, TheSameInputGivesTheSameBytes) {
  write("m.tdl", twice);
  output_of(
      "mkdir a b; for f in libk.so libk.a; do tdl compile m.tdl -o a/$f; tdl compile m.tdl -o b/$f; done; "
      "diff -r a b");
}

TEST_F(Library, TwoLinkIntoOneProgram) {
  write("m.tdl", twice);
  write("both.c", R"(#include "one.h"
#include "two.h"
int main(void) { float x = 0, y, z; return one_twice(1, &x, &y) || two_twice(&x, &z) || y + z != 4; })");
  output_of(
      "tdl compile m.tdl -o libone.a; tdl compile m.tdl -o libtwo.a --size N=1\n"
      "cc both.c libone.a libtwo.a -lm -lgomp -o both; ./both");
}

TEST_F(Library, NamesAreNeverSeenByAShellAndAFailureKeepsTheOldFile) {
  write("m.tdl", twice);
  const std::string compile = "tdl compile m.tdl -o 'liba $(touch b),c.so'";
  output_of("CC='cc -w' " + compile + "; test ! -e b; cp liba*.so old");
  EXPECT_TRUE(contains(errors_of("CC=false " + compile, 1), "`false` failed"));
  EXPECT_TRUE(contains(errors_of("CC=nonesuch " + compile, 1), "cannot run `nonesuch`"));
  output_of("cmp old liba*.so");
}

TEST_F(Library, EmitsEachStage) {
  write("m.tdl", twice);
  EXPECT_EQ(output_of("tdl compile m.tdl --emit ir -o ir.tdl; tdl run ir.tdl twice x=[0]"), "[2.0]\n");
  EXPECT_TRUE(contains(output_of("tdl compile m.tdl --emit loops"), "twice"));
  EXPECT_TRUE(contains(output_of("tdl compile m.tdl --emit llvm"), "define "));
  EXPECT_TRUE(contains(output_of("tdl compile m.tdl --emit asm"), ".text"));
}

TEST_F(Library, SaysWhatCannotBeExported) {
  for (const auto& [source, expected] : std::initializer_list<std::pair<std::string, const char*>>{
           {"def f(x: f32) { x }", "exports nothing"},
           {"export def last_error(x: f32) { x }", "belong to the library"},
           {"export def f(x: i64[2]) { zeros((x[0],)) }", "m.tdl:1:"}}) {
    write("m.tdl", source);
    EXPECT_TRUE(contains(errors_of("tdl compile m.tdl", 1), expected));
  }
  write("m.tdl", twice);
  EXPECT_TRUE(contains(errors_of("tdl compile m.tdl --size n=3", 1), "did you mean `N`"));
}

}  // namespace
}  // namespace tdl::testing
