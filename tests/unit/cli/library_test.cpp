#include "tests/unit/cli/libraries.h"

namespace tdl::testing {
namespace {

class Library : public Libraries {
 protected:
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

TEST_F(Library, MayBeClosedWhileItsThreadsLive) {
  EXPECT_EQ(output_of(R"(tdl compile "$ROOT"/tests/libraries/faults.tdl
                         cc "$ROOT"/tests/libraries/unloading.c -pthread -ldl -o caller; ./caller)"),
            "done\n");
}

TEST_F(Library, DescribesItselfAndItsShapes) {
  const std::string description = call_from_c("helpers", ".so");
  for (const char* part :
       {R"({"format":1,"prefix":"helpers","target":"llvm","functions":[{"name":"repeat",)",
        R"("doc":"Repeats a vector.","sizes":["M","N","K"])",
        R"({"name":"cells","type":{"kind":"tensor","argument":7,"element":"f32","shape":[2]}})"}) {
    EXPECT_TRUE(contains(description, part));
  }
}

TEST_F(Library, AWarmCallAllocatesNothingAndASmallOneNever) {
  build("memory", ".so", "--target 'llvm -threads=1'");
  EXPECT_EQ(output_of("./caller"), "0 allocations, 1 threads\n");
}

TEST_F(Library, ScarceMemoryCostsThreadsAndThenGivesAStatus) {
  build("memory", ".so", "--target 'llvm -threads=3'");
  EXPECT_TRUE(contains(output_of("./caller"), "3 threads"));
  EXPECT_EQ(output_of("ulimit -s 8192; ./caller starved"), "1 threads\n");
}

TEST_F(Library, OneThatPrintsNeedsNoCppRuntimeAndGetsOnWithOne) {
  write("m.tdl", R"(export def f(x: f32) { print("x is", x); plot([x, 2], file="missing/a.svg") })");
  write("main.cpp", R"(#include <iostream>
#include "m.h"
int main() { try { throw m_f(1.5); } catch (int status) { std::cout << status << ' ' << m_last_error(); } })");
  output_of("tdl compile m.tdl -o libm1.so; tdl compile m.tdl -o libm.a; mv libm.a m.a");
  EXPECT_EQ(needs("libm1.so"), "");
  EXPECT_TRUE(output_of("c++ main.cpp m.a -o main; ./main").starts_with("x is 1.5\n4 m.tdl:1:"));
}

TEST_F(Library, ListsWhatItRead) {
  write("a b#$.csv", "1\n");
  write("part.tdl", R"(let k = load("a b#$.csv"))");
  write("m.tdl", "import part\nimport nn\nexport def f() { part.k }");
  EXPECT_EQ(output_of(R"(tdl compile m.tdl --depfile m.d; sed "s|$(pwd -P)|.|g" m.d)"),
            R"(libm.so: ./m.tdl ./part.tdl ./a\ b\#$$.csv)"
            "\n");
}

TEST_F(Library, NoTextBreaksTheHeader) {
  write("m.tdl",
        "# a \u202E b \u2066 c \u200F d \u0085 e \u2028 caf\u00E9\n# */ /* ?\?/\n# joined \\\n"
        "export def f(e\u0301: f32, \u2126: f32, \u03B8: f32) { e\u0301 + \u2126 + \u03B8 }");
  output_of(
      "tdl compile m.tdl -o \"$(printf 'libm\\351\\342\\200\\256.so')\"; mv m*.h m.h; "
      "for language in 'c -std=c99' 'c++ -std=c++11'; do "
      "cc -x $language -trigraphs -Wall -Wextra -pedantic -Werror -fsyntax-only m.h || exit 1; done");
  EXPECT_TRUE(contains(read("m.h"), "a <U+202E> b <U+2066> c <U+200F> d <U+0085> e <U+2028> caf\u00E9"));
  EXPECT_TRUE(contains(read("m.h"), "libm\\xE9<U+202E>.so"));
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
            "m_last_error\nm_tdl_call\nm_tdl_cpu\nm_tdl_describe\nm_tdl_infer\nm_tdl_release\nm_tdl_"
            "shapes\nm_tdl_shapes_"
            "twice\nm_twice\n");
  EXPECT_EQ(needs("libm.so"), "");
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
  output_of("CC='cc -w' " + compile + "; test ! -e b; cp liba*.so old; cp a*.h old.txt");
  EXPECT_TRUE(contains(errors_of("CC=false " + compile, 1), "`false` failed"));
  EXPECT_TRUE(contains(errors_of("CC=nonesuch " + compile, 1), "cannot run `nonesuch`"));
  write("m.tdl", "export def broken(");
  errors_of(compile, 1);
  output_of("cmp old liba*.so; cmp old.txt a*.h");
}

TEST_F(Library, NeverReplacesAFileOfTheUsers) {
  write("m.tdl", twice);
  write("mine.h", "int mine(void);\n");
  EXPECT_TRUE(contains(errors_of("tdl compile m.tdl -o libmine.so", 1), "would replace 'mine.h'"));
  EXPECT_EQ(read("mine.h"), "int mine(void);\n");
  for (const std::string options : {"--emit ir -o m.tdl", "--depfile ./m.tdl"})
    EXPECT_TRUE(contains(errors_of("tdl compile m.tdl " + options, 1), "the program is read from it"));
  EXPECT_EQ(read("m.tdl"), twice);
  EXPECT_TRUE(contains(errors_of("tdl compile m.tdl --depfile m.h", 1), "another output has that name"));
}

TEST_F(Library, AllOutputsAreReplacedOrNone) {
  write("m.tdl", twice);
  output_of("tdl compile m.tdl; cp libm.so old.so; cp m.h old.txt");
  write("m.tdl", "export def other(x: f32) { x }");
  errors_of("tdl compile m.tdl --depfile " + std::string(300, 'd'), 1);
  output_of("cmp old.so libm.so; cmp old.txt m.h");
}

TEST_F(Library, OutputGoesThroughALinkOrIntoAStream) {
  write("m.tdl", twice);
  EXPECT_TRUE(contains(
      output_of("ln -s real link; tdl compile m.tdl --emit ir -o link; test -L link; cat real"), "twice"));
  write("log", "earlier\n");
  output_of("tdl compile m.tdl --emit ir -o /dev/stdout >> log");
  EXPECT_EQ(read("log"), "earlier\n" + read("real"));
}

TEST_F(Library, ASizeThatIsUsedOverAndOverKeepsTheHeaderShort) {
  std::string source = "export def f(n: i32) {\n";
  for (int k = 0; k < 40; ++k) source += "let n = bit_or(n, n + 1)\n";
  write("m.tdl", source + "zeros((n,)) }");
  output_of("tdl compile m.tdl");
  EXPECT_LT(read("m.h").size(), 5000);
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
