#include "frontend/session.h"

#include "backend/interpreter/interpreter.h"
#include "ir/transforms/ownership.h"
#include "tests/unit/frontend/support.h"

namespace tdl::frontend {
namespace {

class Entries : public ::testing::Test {
 protected:
  /// The entry's type and its first element, if it has a value.
  std::string enter(const std::string& text) {
    const Session::Entry entry = session.prepare(text);
    const auto shown = session.commit(
        entry, interpreter::run(ir::insert_copies(entry.call.function), entry.call.leaves, {}));
    return shown ? shown->type + " " + to_string(shown->value.leaves.at(0).get(0)) : "";
  }

  Session session;
};

TEST_F(Entries, KeepValuesInsideClosures) {
  enter("var x = sin(f32([0, 0])) + 2; let f = |y| x * y");
  enter("x[0] = 100");
  EXPECT_EQ(enter("f(3)"), "f32[2] 6.0");
  EXPECT_EQ(enter("x"), "f32[2] 100.0");
}

TEST_F(Entries, RedefinitionAffectsOnlyLaterInput) {
  enter("def f() { 1 }");
  enter("def g() { f() }");
  enter("def f() { 2 }");
  EXPECT_EQ(enter("10 * g() + f()"), "i64 12");
}

TEST_F(Entries, AVariableIsUntypedUntilItIsAssignedATypedValue) {
  enter("var total = 0");
  EXPECT_EQ(enter("total += 1; total * u8(2)"), "u8 2");
  enter("total += f64(0.5)");
  EXPECT_EQ(enter("total"), "f64 1.5");
}

TEST_F(Entries, APastedFileMayBeInAnyOrderAndReplacesItsOlderSelf) {
  const std::string start =
      "def f(p: P) { nn.relu(p.v) * scale }\nstruct P { v: f32[D] }\nimport nn\nlet D = 1\n";
  enter(start + "let scale = 2");
  enter(start + "let scale = 3");
  EXPECT_EQ(enter("f(P(v=[1]))"), "f32[1] 3.0");
}

TEST_F(Entries, ASizeFromDataBecomesAConstant) {
  enter("let x = f32([5, -1, 7]); let head = x[:sum(x > 0)]");
  EXPECT_EQ(enter("head + [1, 1]"), "f32[2] 6.0");
}

TEST_F(Entries, AFaultChangesNothing) {
  enter("var x = 1");
  EXPECT_TRUE(
      contains(errors_of([&] { enter("x = 2; def f(a: f32[M], b: f32[N]) { a + b }"); }), "M is not N"));
  EXPECT_EQ(enter("x"), "i64 1");
}

TEST_F(Entries, NamesCompleteAndAreDescribed) {
  enter("struct Linear<I> { weight: f32[I] }\nlet p = Linear(weight=[1, 2])");
  EXPECT_EQ(session.type_of("[p, p, p]"), "Linear<2>[3]");
  EXPECT_EQ(session.complete("p.w"), std::vector<std::string>{"p.weight"});
  EXPECT_EQ(session.complete("nn.rel"), std::vector<std::string>{"nn.relu"});
  EXPECT_EQ(session.describe("sum").value().signature, "sum(x, axis = none, keepdims = false)");
  EXPECT_FALSE(session.describe("p.bias"));
}

TEST(Input, IsIncompleteInsideBracketsOrAfterAnOperator) {
  for (const char* text : {"def f() {", "[1,\n2", "1 + # more\n", "let x ="})
    EXPECT_TRUE(is_incomplete(text)) << text;
  for (const char* text : {"", "f(\")\")", "1 # (", "(]"}) EXPECT_FALSE(is_incomplete(text)) << text;
}

}  // namespace
}  // namespace tdl::frontend
