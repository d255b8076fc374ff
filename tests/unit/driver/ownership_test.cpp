#include "ir/transforms/ownership.h"

#include <gtest/gtest.h>

#include "frontend/program.h"
#include "ir/transforms/simplify.h"

namespace tdl::ir {
namespace {

/// The copies that a function of `x: f32[N]` and `c: bool` with this body needs.
int copies(const std::string& body) {
  const std::string source = "def f(x: f32[N], c: bool) {\n" + body + "\n}";
  const Function function = frontend::Program::from_text("copies.tdl", source).elaborate("f");
  int count = 0;
  walk(insert_copies(remove_dead_code(function)).body,
       [&](const Op& op) { count += op->kind == Kind::copy; });
  return count;
}

TEST(Ownership, CopiesAParameterOnce) { EXPECT_EQ(copies("var y = x; y[0] = 1; y[1] = 2; y"), 1); }

TEST(Ownership, OverwritesWhatIsDead) { EXPECT_EQ(copies("var y = exp(x); y[0] = y[1]; y"), 0); }

TEST(Ownership, KeepsWhatIsStillUsed) {
  EXPECT_EQ(copies("var y = exp(x); let before = y; y[0] = 1; (y, before)"), 1);
  EXPECT_EQ(copies("var y = exp(x); let column = reshape(y, (N, 1)); y[0] = 1; (y, column)"), 1);
}

TEST(Ownership, UpdatesInPlaceThroughLoopsAndBranches) {
  EXPECT_EQ(copies("var y = exp(x); for i in 0..N, j in 0..i { if c { y[j] = y[i] } }; y"), 0);
}

TEST(Ownership, SwapsWithoutCopying) {
  EXPECT_EQ(copies("var a = exp(x); var b = sin(x); for i in 0..N { a[i] = b[0]; (a, b) = (b, a) }; a"), 0);
}

TEST(Ownership, SeparatesWhatIsYieldedTwice) {
  EXPECT_EQ(copies("var a = exp(x); var b = sin(x); for i in 0..N { a[i] = b[0]; b = a }; a"), 1);
}

TEST(Ownership, CopiesAnOuterTensorOnEachTrip) {
  EXPECT_EQ(copies("let y = exp(x); [{ var z = y; z[i] = 0; sum(z) } for i in 0..N]"), 1);
}

}  // namespace
}  // namespace tdl::ir
