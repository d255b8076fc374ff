#include "frontend/program.h"

#include <fmt/core.h>

#include "tests/unit/frontend/support.h"

namespace tdl::frontend {
namespace {

Program program(const std::string& text, Options options = {}) {
  return Program::from_text("p.tdl", text, std::move(options));
}

std::string check_errors(const std::string& text) {
  return errors_of([&] { program(text).check(); });
}

std::string types_of(const ir::Values& values) {
  std::string text;
  for (const ir::Value& value : values) text += (text.empty() ? "" : " ") + to_string(value.type());
  return text;
}

void forget_names(Structure& structure) {
  if (structure.kind == Structure::Kind::record) structure.name.clear();
  for (Structure& child : structure.children) forget_names(child);
}

/// What a data file gives, written as a literal whose structs stand for records.
Tree file(const std::string& literal) {
  Tree tree = parse_literal(literal).value();
  forget_names(tree.structure);
  return tree;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) all += text;
  return all;
}

TEST(Source, AcceptsAByteOrderMarkAndAnyLineEnds) {
  EXPECT_TRUE(contains(check_errors("\xEF\xBB\xBF"
                                    "def f() {\r\n  let θ = 1\r  θ + y\n}"),
                       "p.tdl:3:7: error: unknown name `y`"));
}

TEST(Source, RefusesOtherEncodings) {
  EXPECT_TRUE(contains(check_errors("\n# caf\xE9 "), "p.tdl:2:6: error: this is not UTF-8"));
}

TEST(Limits, RefuseDeepAndLongExpressions) {
  EXPECT_TRUE(contains(check_errors("let x = " + repeated("(", 100'000)), "limit of 256"));
  EXPECT_TRUE(contains(check_errors("let x = 1" + repeated("+1", 100'000)), "limit of 40000 tokens"));
  EXPECT_TRUE(
      contains(check_errors("let x = " + repeated("|a, b| ", 100'000) + "1"), "limit of 40000 tokens"));
}

TEST(Check, DoesNotInlineACheckedFunctionAgain) {
  std::string text = "def step0(x: f32[N]) { sin(x) }\n";
  for (int k = 1; k < 50; ++k)
    text += fmt::format("def step{0}(x: f32[N]) {{ step{1}(step{1}(x)) }}\n", k, k - 1);
  EXPECT_NO_THROW(program(text).check());
}

TEST(Check, ReportsAFaultOnceAndNothingThatFollowsFromIt) {
  try {
    program("def main() { let y = f(1)\n y + [1, 2] + [1] }\ndef f(x: f32) { x + z }").check();
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnostics.size(), 1U);
  }
}

TEST(Elaborate, PutsSizeVariablesFirstAndCompilesDefaultsIn) {
  const ir::Function function = program(
                                    "struct P<A, B> { w: f32[B, A] }\n# Scales.\ndef f(p: P<I, 2 * O>, n: "
                                    "i64, k = 2) { (p.w * k, zeros(n)) }")
                                    .elaborate("f");
  EXPECT_EQ(types_of(function.body.parameters), "i64 i64 f32[2 * O, I] i64");
  EXPECT_EQ(function.body.parameters[0].name(), "I");
  EXPECT_EQ(types_of(function.body.results), "f32[2 * O, I] f32[n]");
  EXPECT_EQ(function.parameters.size(), 2U);
  EXPECT_EQ(function.documentation, "Scales.");
}

TEST(Elaborate, WidensFloats) {
  const ir::Function function =
      program("def f(x: f32[N]) { (f32(x), 0.5) }", {.widen_floats = true}).elaborate("f");
  EXPECT_EQ(types_of(function.body.results), "f64[N] f64");
}

TEST(Elaborate, MakesAProductOneMapOverOneReduction) {
  const ir::Function function =
      program("def f(a: f32[B, M, K], b: f32[N, K]) { a @ transpose(b) }").elaborate("f");
  ASSERT_EQ(function.body.operations.size(), 1U);
  const ir::Region& element = function.body.operations[0]->body();
  ASSERT_EQ(element.operations.size(), 1U);
  EXPECT_EQ(element.operations[0]->kind, ir::Kind::reduce);
  EXPECT_EQ(element.operations[0]->body().operations.size(), 3U);
}

TEST(Elaborate, TellsAccumulationsFromOrderedLoops) {
  const auto loop = [](const std::string& body) {
    const std::string text = "def f(x: f32[N], k: i64[N]) { var y = x\n for i in 0..N { " + body + " }\n y }";
    return program(text).elaborate("f").body.operations.back()->kind;
  };
  EXPECT_EQ(loop("if x[i] > 0 { y[k[i]] -= x[i] }"), ir::Kind::accumulate);
  EXPECT_EQ(loop("y[k[i]] += y[i]"), ir::Kind::for_loop);
  EXPECT_EQ(loop("y[i] += 1; print(i)"), ir::Kind::for_loop);
}

TEST(Call, FixesSizesAndConvertsArguments) {
  const Call call = program("def f(x: f32[n, M], n: i64, axis, scale: f32 = 2) { sum(x, axis) * scale }")
                        .call("f", {{"x", file("[[1, 2, 3]]")}, {"n", "1"}, {"axis", "0"}});
  ASSERT_EQ(call.leaves.size(), 2U);
  EXPECT_EQ(call.leaves[0].element, ElementType::f32);
  EXPECT_EQ(types_of(call.function.body.results), "f32[3]");
}

TEST(Call, KeepsMissingParametersIfAsked) {
  const Program source = program("def f(x: f32[N], y: f32[N, M]) { x @ y }");
  EXPECT_EQ(types_of(source.call("f", {{"x", "[1, 2]"}}, Missing::keep).function.body.parameters),
            "i64 f32[2] f32[2, M]");
  EXPECT_TRUE(contains(errors_of([&] { source.call("f", {{"x", "[1]"}}); }), "needs a value for `y`"));
  EXPECT_TRUE(contains(errors_of([&] { source.call("f", {{"z", "1"}}); }), "no parameter `z`"));
}

const std::string model =
    "struct Block<D> { bias: f32[D] }\nstruct Model<D, L> { h: Block<D>[L], steps: i32 }\n";

TEST(Records, ConvertByNameFromSeparateOrStackedEntries) {
  for (const char* blocks : {"(R(bias=[1, 2], extra=0), R(bias=[3.0, 4.0]))", "R(bias=[[1, 2], [3, 4]])"}) {
    const Tree data = file(fmt::format("R(unused=1, steps=7.0, h={})", blocks));
    const Call call = program(model + "def f(m: Model<D, L>) { m.h[1].bias }").call("f", {{"m", data}});
    EXPECT_EQ(types_of(call.function.body.parameters), "f32[2, 2] i32");
    EXPECT_EQ(call.leaves[0].get(2).as_float(), 3);
  }
}

TEST(Records, NameThePathOfAFault) {
  const auto errors = [](const std::string& literal) {
    return errors_of(
        [&] { program(model + "def f(m: Model<2, L>) { 0 }").call("f", {{"m", file(literal)}}); });
  };
  EXPECT_TRUE(contains(errors("R(steps=1, h=(R(bias=[1, 2]), R(bais=[1, 2])))"), "no entry `h.1.bias`"));
  EXPECT_TRUE(contains(errors("R(steps=1, h=(R(bias=[1, 2]), R(bias=[1])))"), "`h.1.bias` is f32[1]"));
  EXPECT_TRUE(contains(errors("R(steps=1, h=R(bias=[[1]]))"), "`m.h.bias`"));
  EXPECT_TRUE(contains(errors("R(steps=1.5, h=R(bias=[[1, 2]]))"), "1.5 is not exactly an i32"));
}

TEST(Records, ConvertToAVariablesType) {
  const Call call = program("struct P { w: f32[2] }\ndef f(saved) { var p = P(w=[0, 0])\n p = saved\n p }")
                        .call("f", {{"saved", file("R(step=1, w=[0.5, 2])")}});
  EXPECT_EQ(types_of(call.function.body.results), "f32[2]");
}

TEST(Load, IsRelativeToTheSourceAndFailsOnlyForAColumnThatIsUsed) {
  Tree table = file("R(age=[1.0], name=\"the column `name` holds text\")");
  table.structure.fields[0] = "age in years";
  std::string loaded;
  const Options options{.load = [&](const std::string& path) { return loaded = path, table; }};
  const Program source = Program::from_text(
      "dir/p.tdl", "let r = load(\"t.csv\")\ndef good() { r[\"age in years\"] }\ndef bad() { r.name }",
      options);
  EXPECT_EQ(types_of(source.elaborate("good").body.results), "f64[1]");
  EXPECT_EQ(loaded, "dir/t.csv");
  EXPECT_TRUE(contains(errors_of([&] { source.elaborate("bad"); }),
                       "p.tdl:3:13: error: the column `name` holds text"));
}

TEST(Literals, AreToldFromPaths) {
  for (const char* text : {"-1.5", "-inf", "[[1], [2]]", "(true, \"a\", none)", "u8(3)", "f64", "P(a=1)"}) {
    EXPECT_TRUE(parse_literal(text)) << text;
  }
  for (const char* text : {"", "x.npy", "1.npy", "data/1", "1 + 1", "weights"})
    EXPECT_FALSE(parse_literal(text)) << text;
}

TEST(Library, ParsesAndDocumentsEveryPublicName) {
  for (const std::string& module : library_modules()) {
    for (const Description& description : describe_library_module(module)) {
      EXPECT_FALSE(description.documentation.empty()) << module << "." << description.name;
    }
  }
}

}  // namespace
}  // namespace tdl::frontend
