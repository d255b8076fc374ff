#include "tests/unit/cli/support.h"

namespace tdl::testing {
namespace {

class FindNan : public Shell {
 protected:
  void expect_report(const std::string& program, const std::vector<std::string>& parts,
                     const std::string& arguments = "") const {
    write("p.tdl", program);
    const std::string report = errors_of("tdl run p.tdl --find-nan " + arguments, 1);
    for (const std::string& part : parts) EXPECT_TRUE(contains(report, part));
  }
};

TEST_F(FindNan, NamesTheOperationItsIndicesAndItsCalls) {
  expect_report(R"(def decayed(x: f32[N], t) {
    [log(x[i] - f32(t) / 4) for i in 1..N]
}
def main() {
    var total = f32(0)
    for step in 10..9000 { total = tanh(total + max(decayed([0, 2000, 1000.125], step))) }
    total
})",
                {"p.tdl:2:6: error: `log(-0.125)` made NaN\n", "with step = 4001, i = 2",
                 "p.tdl:6:53: note: in this call", "it reached the result"});
}

TEST_F(FindNan, DoesNotBlameWhatIsDiscarded) {
  const std::string program = R"(def main(bad: f32) {
    let x = [f32(k) - 2000000 for k in 0..3000000]
    let safe = sum(where(x > 0, sqrt(x), 0))
    safe + sum([if k == 1234 { asin(bad) } else { 0 } for k in 0..5000])
})";
  expect_report(program, {"p.tdl:4:32: error: `asin(2.0)` made NaN", "with k = 1234"}, "bad=2");
  EXPECT_EQ(output_of("tdl run p.tdl bad=0.5 --find-nan | cut -c 1-4"),
            output_of("tdl run p.tdl bad=0.5 | cut -c 1-4"));
}

TEST_F(FindNan, TellsTheBackwardPass) {
  expect_report(R"(def loss(w: f64[N]) {
    var h = f64(0)
    for t in 0..N {
        h += sqrt(w[t] - w[t])
    }
    h
}
def main() { grad(|w| loss(w) + sum(w))(f64([1, 2])) * 0 + grad(|x| sqrt(x) - sqrt(2 * x))(f64(0)) })",
                {"made NaN in the backward pass"});
  expect_report(R"(def odd(x: f32) { x } pullback(y, dy) { dy * sqrt(3 - x) }
def main() { grad(|x| { var h = x; for t in reversed(5..9) { h = odd(h) + 1 }; h })(f32(1)) })",
                {"`sqrt(-1.0)` made NaN in the backward pass", "with t = 5"});
}

TEST_F(FindNan, CountsTheTripsOfAnyLoop) {
  expect_report("def main() { var x = f64(5); while x > -9 { x = x - 1 + 0 * sqrt(x) }; x }",
                {"`sqrt(-1.0)`", "in trip 6 of a loop"});
  expect_report(
      "def main() { var x = f64(0); for k in 3..99 { x = acos(f64(k) / 9); if x > 9 or k > 9 { break } }; x "
      "}",
      {"with k = 10"});
}

TEST_F(FindNan, StopsAtASavedValue) {
  expect_report(R"(def main() { save("out.npy", log(f32([2, -1]))) })",
                {"`log(-1.0)` made NaN", "it reached a saved value, at [1]"});
}

TEST_F(FindNan, StopsAtAPrintedValue) {
  write("p.tdl", "def main() { for k in 0..9 { print(f32(k - 2) / f32(2 * k - 4)) } }");
  const Outcome outcome = run("tdl run p.tdl --find-nan");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.output, "0.5\n0.5\nnan\n");
  EXPECT_TRUE(contains(outcome.errors, "`0.0 / 0.0` made NaN"));
}

TEST_F(FindNan, FollowsConstantsArgumentsAndProducts) {
  expect_report("def main() {\n    exp(log(-1.0))\n}", {"p.tdl:2:9: error: `log(-1.0)` made NaN"});
  expect_report("def main(x: f32[2, 2]) { sum(exp(x)) }",
                {"`x` holds NaN from the start", "at element [1, 0]"}, "'x=[[1, 2], [nan, 4]]'");
  expect_report("def main(v: f32) { (full((90, 90), v) @ (eye(90) + 0 * v / inf))[1] }", {"made NaN"},
                "v=inf");
  expect_report("def main(v: f32) { sum([exp(v + f32(i)) for i in 0..90, j in 0..90] @ eye(90)) }",
                {"a sum made NaN"}, "v=0");
}

TEST_F(FindNan, WorksInTheRepl) {
  const Outcome outcome =
      run(R"(printf '%s\n' 'let x = f32([4, -4])' ':nan let y = sqrt(abs(x))' ':nan sum(sqrt(x))' y | tdl)");
  EXPECT_TRUE(contains(outcome.errors, "`sqrt(-4.0)` made NaN"));
  EXPECT_EQ(outcome.output, "f32[2] = [2.0, 2.0]\n");
}

using FailedAssert = Shell;

TEST_F(FailedAssert, ShowsItsIndicesAndCallsOnEveryTarget) {
  write("p.tdl", R"(def positive(v: f32) { assert(v > 0, "not positive"); v }
export def main(x: f32[N]) {
    var total = f32(0)
    for step in 1..9 { total = total / 2 + sum(positive(x[i] - f32(step)) for i in 0..N) }
    total
})");
  for (const std::string target : {"interp", "llvm"}) {
    const std::string report = errors_of("tdl run p.tdl 'x=[9, 3]' --target " + target, 1);
    EXPECT_TRUE(contains(report, "error: assertion failed: not positive\n"));
    EXPECT_TRUE(
        contains(report, "note: with step = 3, i = 1\nnote: in this call of `positive`: p.tdl:4:48\n"));
  }
  EXPECT_FALSE(contains(output_of("tdl grad p.tdl main"), "note"));
}

}  // namespace
}  // namespace tdl::testing
