#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

class Commands : public Shell {
 protected:
  Commands() {
    write("p.tdl", R"(
struct Line { slope: f32, offset: f32 }
def main() { print("hello", 1.5); (1, true) }
def scale(x: f32[N], by: f32 = 2.0) { x * by }
def line(slope: f32) { Line(slope=slope, offset=1.0) }
def at(p: Line, x: f32) { p.slope * x * x + p.offset }
def pick(x: f32[N], i: i64) { x[i] }
def total(table) { sum(table["resting bp"]) }
def names(table) { sum(table.name) }
)");
  }
};

TEST_F(Commands, EachHasHelpWithAnExample) {
  for (const std::string command : {"repl", "run", "check", "grad", "gradcheck", "compile"}) {
    EXPECT_TRUE(contains(output_of("tdl --help"), "\n  " + command + " "));
    EXPECT_TRUE(contains(output_of("tdl " + command + " --help"), "Example:\n  tdl " + command));
  }
  EXPECT_TRUE(contains(output_of("tdl --version"), "LLVM 19."));
}

TEST_F(Commands, TargetsListsAndSpellsThem) {
  const std::string list = output_of("tdl targets");
  for (const char* part : {"-mcpu=", "nvidia/nvidia-h100", "This machine:"})
    EXPECT_TRUE(contains(list, part));
  EXPECT_EQ(output_of(R"(tdl targets '{"tag": "nvidia/nvidia-h100"}')"), "cuda -arch=sm_90\n");
  EXPECT_TRUE(contains(errors_of("tdl targets 'llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64,haswel'", 2),
                       "`haswell`"));
  EXPECT_EQ(output_of(R"(tdl run p.tdl scale x=[1] --target '{"cpu": {"kind": "llvm"}}')"), "[2.0]\n");
}

TEST_F(Commands, RunPrintsTheSameOnBothTargets) {
  for (const std::string target : {" --target interp", ""}) {
    EXPECT_EQ(output_of("tdl run p.tdl" + target), "hello 1.5\n(1, true)\n");
    EXPECT_EQ(output_of("tdl run p.tdl scale 'x=[1, -2.5]'" + target), "[2.0, -5.0]\n");
    const std::string fault = errors_of("tdl run p.tdl pick 'x=[1, 2]' i=7" + target, 1);
    EXPECT_TRUE(fault.starts_with("p.tdl:7:") && contains(fault, "7 ")) << fault;
  }
}

TEST_F(Commands, AResultFileIsAnArgument) {
  for (const std::string file : {"line.npz", "line.safetensors"}) {
    EXPECT_EQ(output_of("tdl run p.tdl line slope=3 -o " + file + "; tdl run p.tdl at x=2 p=" + file),
              "13.0\n");
  }
  for (const std::string file : {"x.npy", "x.idx.gz"}) {
    EXPECT_EQ(output_of("tdl run p.tdl scale x=[1,2] -o " + file + "; tdl run p.tdl scale by=-1 x=" + file),
              "[-2.0, -4.0]\n");
  }
}

TEST_F(Commands, ATextColumnIsAnErrorOnlyWhenUsed) {
  write("t.csv", "name;resting bp\r\nAda;1,5\r\nBo;2\r\n");
  EXPECT_EQ(output_of("tdl run p.tdl total table=t.csv"), "3.5\n");
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl names table=t.csv", 1), "line 2, column 1: 'Ada' is text"));
}

TEST_F(Commands, ThePrintedGradientRuns) {
  EXPECT_EQ(
      output_of("tdl grad p.tdl at --wrt x > g.tdl; tdl run g.tdl at_grad 'p=Line(slope=3, offset=1)' x=2"),
      "(13.0, 12.0)\n");
  EXPECT_TRUE(contains(output_of("tdl gradcheck p.tdl pick i=1"), "x"));
}

TEST_F(Commands, AGradientTakesACotangentThatAFieldSizes) {
  write("m.tdl", "struct Run { n: i64, x: f32 }\ndef f(r: Run) { [r.x * i for i in 0..r.n] }");
  EXPECT_EQ(output_of("tdl grad m.tdl f > g.tdl; tdl run g.tdl f_grad 'r=Run(n=3, x=2)' d_result=[1,1,1]"),
            "([0.0, 2.0, 4.0], Run(n=0, x=3.0))\n");
}

TEST_F(Commands, LoadedDataHasAGradient) {
  write("m.tdl", R"(def main() { grad(|x| sum(x * x))(load("x.npy")) })");
  EXPECT_EQ(output_of("tdl run p.tdl scale x=[1,2] -o x.npy; tdl run m.tdl"), "[4.0, 8.0]\n");
}

TEST_F(Commands, GradcheckSeesAWrongRuleBesideALargeValue) {
  write("m.tdl", "def g(x: f64) { x * x } pullback(y, dy) { dy * 2.1 * x }\ndef f(x: f64) { 1e6 + g(x) }");
  EXPECT_TRUE(contains(errors_of("tdl gradcheck m.tdl f x=1", 1), "2.1"));
}

TEST_F(Commands, EveryCommandWarnsOnceAndSucceeds) {
  write("m.tdl", "export def f(x: f32) { x * x + 10 ** 23 % 7 }");
  write("entries.txt", "import m\nm.f(1)\nimport m\nm.f(2)\n");
  for (const std::string command :
       {"tdl check m.tdl", "tdl run m.tdl f x=1", "tdl grad m.tdl f", "tdl gradcheck m.tdl f",
        "tdl compile m.tdl --emit ir", "tdl < entries.txt"}) {
    const std::string errors = errors_of(command, 0);
    EXPECT_TRUE(contains(errors, "m.tdl:1:32: warning: the constant 10 ** 23")) << command;
    EXPECT_EQ(errors.find("warning:"), errors.rfind("warning:")) << command;
  }
}

TEST_F(Commands, TheReplWarnsOfALetThatHidesAnEarlierEntry) {
  write("entries.txt", "let w = 1\nfor t in 0..3 { let w = w + 1 }\n");
  EXPECT_TRUE(contains(errors_of("tdl < entries.txt", 0), "warning: this `w` is never used"));
}

TEST_F(Commands, AMistypedValueIsNotTakenForAFile) {
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl line slope=.5", 1), "0.5"));
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl line slope=True", 1), "`true`"));
}

TEST_F(Commands, AFaultInAProgramOrItsDataExitsWith1) {
  write("bad.tdl", "def main() { 1 + }\n");
  write("short.npy", "\x93NUMPY");
  EXPECT_TRUE(errors_of("tdl check bad.tdl", 1).starts_with("bad.tdl:1:"));
  EXPECT_TRUE(contains(errors_of("tdl check absent.tdl", 1), "absent.tdl"));
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl scale x=short.npy", 1), "'short.npy': it is truncated"));
  EXPECT_TRUE(contains(errors_of("tdl run p.tdl > /dev/full", 1), "No space left"));
}

TEST_F(Commands, AnOutputThatCannotBeWrittenIsRefusedBeforeTheRun) {
  const Outcome outcome = run("tdl run p.tdl -o absent/out.npz");
  EXPECT_EQ(outcome.output, "");
  EXPECT_TRUE(contains(outcome.errors, "there is no folder 'absent'"));
}

TEST_F(Commands, AProfileNamesTheCallsOfAOneLineHelper) {
  write("layers.tdl", R"(def linear(w, x) { x @ w }
def model(w: f32[N, N], x: f32[N, N]) {
    let h = linear(w, x)
    linear(h, h)
}
)");
  for (const std::string option : {"", " --any-size"}) {
    const std::string profile = output_of("tdl bench layers.tdl model N=40 --profile" + option);
    EXPECT_TRUE(contains(profile, "layers.tdl:3\n") && contains(profile, "layers.tdl:4\n")) << profile;
    EXPECT_FALSE(contains(profile, "layers.tdl:1\n")) << profile;
    EXPECT_EQ(contains(profile, "f32[40, 40]"), option.empty()) << profile;
  }
  EXPECT_TRUE(contains(errors_of("tdl bench layers.tdl linear w=[1.0] x=[1.0] --any-size", 1), "full type"));
}

TEST_F(Commands, AWrongCallExitsWith2) {
  for (const auto& [words, expected] : std::initializer_list<std::pair<std::string, const char*>>{
           {"rnu p.tdl", "did you mean `run`"},
           {"p.tdl", "`tdl run p.tdl`"},
           {"grad p.tdl", "FUNC is missing"},
           {"run p.tdl scale 3", "NAME=VALUE"},
           {"run p.tdl --traget=interp", "did you mean `--target`"},
           {"run p.tdl --target", "--target"},
           {"run p.tdl --target lvm", "did you mean `llvm`"},
           {"run p.tdl --target gpu", "write `cuda`"},
           {"run p.tdl --target 'llvm -mcpu=nonesuch'", "nonesuch"},
           {"compile p.tdl --size N=-1", "not 'N=-1'"},
           {"compile p.tdl --emit lops", "did you mean `loops`"},
           {"compile p.tdl -o p.dll", "libNAME.so"},
           {"compile p.tdl --target interp", "makes no library"}}) {
    EXPECT_TRUE(contains(errors_of("tdl " + words, 2), expected));
  }
}

}  // namespace
}  // namespace tdl::testing
