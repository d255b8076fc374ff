// What differentiation would leave to be done twice, or for nothing, is gone from native code.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/machines.h"
#include "backend/interpreter/interpreter.h"
#include "driver/runnable.h"
#include "tests/unit/driver/accuracy.h"
#include "tests/unit/driver/native_support.h"

namespace tdl::driver {
namespace {

const std::string haswell = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell";

/// Of the function as it is about to be lowered.
interpreter::Statistics cost_of(const SizedProgram& program) {
  const ir::Function prepared = prepare_native(program.fixed(), cpu::describe(parse_target(haswell)));
  interpreter::Statistics statistics;
  interpreter::run(prepared, random_arguments(prepared, {}), {}, &statistics);
  return statistics;
}

double operations_ratio(const SizedProgram& a, const SizedProgram& b) {
  return static_cast<double>(cost_of(a).operations) / static_cast<double>(cost_of(b).operations);
}

void expect_interpreters_values(const SizedProgram& program) {
  for (const ir::Function& function : {program.fixed(), program.symbolic()}) {
    const std::vector<Tensor> arguments = random_arguments(function, program.sizes);
    expect_close(run_on("llvm", function, arguments), run_on("interp", function, arguments), 1e-10);
  }
}

TEST(NativeDerivatives, OnlyTheWinnerOfAMinimumIsDifferentiated) {
  const SizeValues sizes{{"K", 50}, {"D", 24}, {"N", 30}};
  const std::string cost =
      "def g(c, p) { sum(min(sum((p[n] - c[k]) ** 2) for k in 0..len(c)) for n in 0..len(p)) }\n";
  const std::string head = "def f(c: f64[K, D], p: f64[N, D]) ";
  const SizedProgram gradient{"", sizes, cost + head + "{ grad(g)(c, p) }"};
  EXPECT_LT(operations_ratio(gradient, {"", sizes, cost + head + "{ g(c, p) }"}), 1.4);
  expect_interpreters_values(gradient);
}

TEST(NativeDerivatives, TheValueOfASumOverExamplesComesWithItsGradient) {
  const SizeValues sizes{{"B", 9}, {"T", 40}};
  const std::string loss = R"(
    def g(x: f64[B, T]) {
        mean({ var h = f64(0); for t in 0..T { h = tanh(h * x[b, t] + cos(h)) }; h * h } for b in 0..B)
    }
    def f(x: f64[B, T]) )";
  const SizedProgram both{"", sizes, loss + "{ value_and_grad(g)(x) }"};
  EXPECT_LT(operations_ratio(both, {"", sizes, loss + "{ grad(g)(x) }"}), 1.05);
  expect_interpreters_values(both);
}

TEST(NativeDerivatives, ASweepThatRecordsHasLanes) {
  const SizedProgram polynomial{"", {{"M", 19}, {"N", 203}}, R"(
    def f(x: f64[M], t: f64[N]) {
        grad(|x| sum({
            var (total, power) = (f64(0), f64(1))
            for j in 0..M { total += x[j] * power; power *= t[i] }
            sin(total)
        } for i in 0..N))(x)
    })"};
  const auto uses = uses_of(ir::Primitive::cos, kernel_for(haswell, polynomial.symbolic()));
  ASSERT_FALSE(uses.empty());
  for (const loops::Type& type : uses) EXPECT_GE(type.lanes, 4);
  expect_interpreters_values(polynomial);
}

TEST(NativeDerivatives, WholePowersAreProducts) {
  const SizedProgram powers{"", {{"M", 37}}, R"(
    def f(x: f64[M], t: f64) { value_and_grad(|t| sum(x[j] * (1 + t / 9) ** (j - 5) for j in 0..M))(t) })"};
  const loops::Kernel kernel = kernel_for(haswell, powers.symbolic());
  std::size_t squarings = 0;
  loops::walk(kernel.body, [&](const loops::Instruction& instruction) {
    squarings += instruction.opcode == loops::Opcode::repeat ? 1 : 0;
  });
  // Each keeps libm's power for huge exponents.
  EXPECT_GT(squarings, 0);
  EXPECT_EQ(squarings, uses_of(ir::Primitive::power, kernel).size());
  expect_interpreters_values(powers);
}

TEST(NativeDerivatives, AJacobianDoesNotStoreWhatItCanSum) {
  constexpr std::int64_t vertices = 200;
  const SizedProgram skinning{"", {{"M", vertices}, {"B", 22}}, R"(
    def f(theta: f64[26], basis: f64[B, 3, 4, 26], w: f64[M, B], x: f64[M, 4]) {
        jacobian(|theta| {
            let skin = sin(basis @ theta)
            [sum(w[v, b] * (skin[b, c] @ x[v]) for b in 0..B) for v in 0..M, c in 0..3]
        })(theta)
    })"};
  constexpr std::int64_t result_bytes = vertices * 3 * 26 * 8;
  EXPECT_LT(cost_of(skinning).peak_bytes, 6 * result_bytes);
  expect_interpreters_values(skinning);
}

TEST(NativeDerivatives, AnUnusedValueIsNotComputedForItsChecks) {
  const ir::Function function = function_of(R"(
    def f(x: f64[N]) { grad(|x| sum(sum([cos(x[k] * x[j]) for k in 0..N - 1]) for j in 0..N))(x) })");
  EXPECT_TRUE(uses_of(ir::Primitive::cos, kernel_for(haswell, function)).empty());
}

TEST(NativeDerivatives, PlainProductsStillLeaveOutWhatIsNotSelected) {
  const SizedProgram guarded{"", {{"N", 203}}, R"(
    def term(v) {
        var total = f64(0)
        for k in (1, 2, 3, 4, 5, 6, 7, 8) { total = total * v[2] + where(v[k % 2] > 0, sqrt(v[k % 2] * k) * log(v[k % 2]), v[2]) }
        total
    }
    def f(x: f64[N, 3]) { [grad(term)(x[n]) for n in 0..N] })"};
  const Tensor slopes = run_on("llvm", guarded.fixed(), random_arguments(guarded.fixed(), {}))[0];
  for (std::int64_t k = 0; k < slopes.count(); ++k) ASSERT_FALSE(std::isnan(slopes.get(k).as_float()));
  expect_interpreters_values(guarded);
}

}  // namespace
}  // namespace tdl::driver
