// How a table meets the names and types of a program.
#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

class Tables : public Shell {
 protected:
  /// The command that runs `program` with `table` as its `d`.
  std::string command(const std::string& table, const std::string& program) const {
    write("t.txt", table);
    write("p.tdl", program);
    return "tdl run p.tdl d=t.txt --target interp";
  }

  /// Data is converted as an argument, as it is passed on, and as a constant.
  void expect_converted(const std::string& table, const std::string& type, const std::string& value) const {
    const std::string typed = "(d: " + type + ") { d }\n";
    for (const std::string& program : {"def main" + typed, "def f" + typed + "def main(d) { f(d) }",
                                       "def f" + typed + "def main(d) { f(load(\"t.txt\")) }"}) {
      EXPECT_EQ(output_of(command(table, program)), value + "\n") << program;
    }
  }
};

TEST_F(Tables, TakeTheDeclaredRank) {
  expect_converted("1\n2\n", "i32[N]", "[1, 2]");
  expect_converted("1 2\n", "f32[2]", "[1.0, 2.0]");
  expect_converted("7\n", "f64", "7.0");
  expect_converted("# b a c\n1 2 3\n4 5 6\n", "i32[N, 3]", "[[1, 2, 3],\n [4, 5, 6]]");
  EXPECT_TRUE(contains(errors_of(command("1 2\n3 4\n", "def main(d: f64[N]) { d }"), 1), "f64[2, 2]"));
  EXPECT_TRUE(contains(errors_of(command("1 oak\n", "def main(d: f64[N, M]) { d }"), 1), "'oak' is text"));
}

TEST_F(Tables, ANameNeedNotMatchInCaseUnlessTwoWould) {
  const std::string table = "#Sepal.Length,Ab,AB\n1,2,3\n";
  EXPECT_EQ(output_of(command(table, "def main(d) { d.sepal_length + d.AB }")), "[4.0]\n");
  EXPECT_TRUE(contains(errors_of(command(table, "def main(d) { d.ab }"), 1), "has no field `ab`"));
  EXPECT_TRUE(
      contains(errors_of(command("x\n1\n", "struct S { x: f64[1], X: f64[1] }\ndef main(d: S) { d }"), 1),
               "one entry `x` for two fields"));
}

TEST_F(Tables, AWarningLeavesTheStatus) {
  const Outcome outcome = run(command("10 200\n", "def main(d) { sum(d) }"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, "210.0\n");
  EXPECT_TRUE(outcome.errors.starts_with("t.txt:1: warning: ")) << outcome.errors;
}

}  // namespace
}  // namespace tdl::testing
