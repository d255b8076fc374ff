// A gradient costs a constant times its function. The interpreter counts the work, so no clock is involved.
#include <gtest/gtest.h>

#include <cmath>

#include "backend/interpreter/interpreter.h"
#include "driver/gradient.h"
#include "driver/pipeline.h"
#include "driver/runnable.h"
#include "frontend/program.h"
#include "ir/printer.h"
#include "ir/transforms/simplify.h"
#include "ir/transforms/specialise.h"

namespace tdl::driver {
namespace {

/// With every size variable equal to `size`, floats in 0..1 and integers in 0..size.
std::vector<Tensor> arguments_for(const ir::Function& function, std::int64_t size) {
  std::vector<Tensor> arguments;
  for (const ir::Value& parameter : function.body.parameters) {
    std::vector<std::int64_t> shape;
    for (const ir::Size& axis : parameter.type().shape) {
      shape.push_back(axis.evaluate([&](const ir::Value&) { return size; }));
    }
    const Tensor& tensor = arguments.emplace_back(Tensor::allocate(parameter.element(), shape));
    const double scale = is_float(tensor.element) ? 1 : static_cast<double>(size);
    for (std::int64_t k = 0; k < tensor.count(); ++k) {
      tensor.set(k, Scalar::from_float(ElementType::f64, scale * std::fmod(0.618034 * (k + 1), 1)));
    }
    if (parameter.op()->kind == ir::Kind::size_variable)
      tensor.set(0, Scalar::from_integer(ElementType::i64, size));
  }
  return arguments;
}

interpreter::Statistics measure(const ir::Function& function, std::int64_t size) {
  const std::vector<Tensor> arguments = arguments_for(function, size);
  interpreter::Statistics statistics;
  interpreter::run(prepare_for_interpreter(ir::simplify(function)), arguments, {}, &statistics);
  // What it is given counts too, since a gradient has to write as much.
  for (const Tensor& argument : arguments) statistics.bytes += static_cast<std::int64_t>(argument.bytes());
  return statistics;
}

ir::Function elaborate(const std::string& source, const std::string& name = "f") {
  return frontend::Program::from_text("cost.tdl", source).elaborate(name);
}

struct Case {
  std::string name;
  std::int64_t size;  // and then ten times this

  ir::Function function() const {
    return frontend::Program::from_file("benchmarks/gradient_costs.tdl").elaborate(name);
  }
};

class GradientCost : public testing::TestWithParam<Case> {};

double ratio(std::int64_t a, std::int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

void expect_proportional(const ir::Function& derivative, const ir::Function& function, std::int64_t size) {
  const auto cost = [&](std::int64_t at) {
    return ratio(measure(derivative, at).operations, measure(function, at).operations);
  };
  EXPECT_LE(cost(10 * size), 1.25 * cost(size));
}

TEST_P(GradientCost, IsAtMostFiveTimesTheFunction) {
  const ir::Function function = GetParam().function();
  for (const std::int64_t size : {GetParam().size, 10 * GetParam().size}) {
    const auto value = measure(function, size);
    const auto gradient = measure(gradient_function(function), size);
    const double operations = ratio(gradient.operations, value.operations);
    const double bytes = ratio(gradient.bytes, value.bytes);
    std::printf("%s at %ld: %.2f times the operations, %.2f times the bytes\n", GetParam().name.c_str(),
                static_cast<long>(size), operations, bytes);
    EXPECT_LE(operations, 5);
    EXPECT_LE(bytes, 5);
  }
}

TEST_P(GradientCost, StaysProportionalWhenPrinted) {
  const ir::Function function = GetParam().function();
  expect_proportional(
      elaborate(ir::print(prepare_for_printing(gradient_function(function))), GetParam().name + "_grad"),
      function, GetParam().size);
}

/// The derivative of a loop is itself a loop that works in place, so the next order must not copy either.
TEST_P(GradientCost, StaysProportionalAtSecondOrder) {
  const ir::Function function = GetParam().function();
  expect_proportional(gradient_function(gradient_function(function)), function, GetParam().size);
}

INSTANTIATE_TEST_SUITE_P(
    Programs, GradientCost,
    testing::Values(Case{"gather", 100}, Case{"embedding", 50}, Case{"row_updates", 50},
                    Case{"updates_that_stop", 100}, Case{"tensor_returned_at_last", 100}, Case{"band", 100},
                    Case{"moving_convolution", 100}, Case{"dynamic_programme", 10}, Case{"cholesky", 8},
                    Case{"ragged_sum", 100}, Case{"while_loop", 100}, Case{"rare_whole_replacement", 100},
                    Case{"updates_through_a_reshape", 100}, Case{"scatter_in_a_loop", 100}),
    [](const auto& parameters) { return parameters.param.name; });

const frontend::Program& wasteful_programs() {
  static const auto program = frontend::Program::from_file("tests/unit/driver/linear_gradients.tdl");
  return program;
}

class WholeTensorOnEachTrip : public testing::TestWithParam<std::string> {};

TEST_P(WholeTensorOnEachTrip, HasAGradientOfLinearCost) {
  const ir::Function gradient = gradient_function(wasteful_programs().elaborate(GetParam()));
  const auto small = measure(gradient, 50);
  const auto large = measure(gradient, 500);
  EXPECT_LE(ratio(large.operations, small.operations), 12);
  EXPECT_LE(ratio(large.bytes, small.bytes), 12);
}

/// Tensors of so few elements are not treated apart, so the form for that size is the reference.
TEST_P(WholeTensorOnEachTrip, HasTheGradientOfItsLiteralForm) {
  constexpr std::int64_t size = 13;
  const ir::Function gradient = gradient_function(wasteful_programs().elaborate(GetParam()));
  const std::vector<Tensor> arguments = arguments_for(gradient, size);
  const ir::Function fixed = ir::specialise(gradient, {{"N", size}});
  const auto expected = interpreter::run(prepare_for_interpreter(fixed), arguments_for(fixed, size), {});
  for (const std::string target : {"interp", "llvm"}) {
    const Tree actual = make_runnable(gradient, runnable_target(target))(arguments, {});
    for (std::size_t leaf = 0; leaf < expected.size(); ++leaf) {
      for (std::int64_t k = 0; k < expected[leaf].count(); ++k)
        EXPECT_NEAR(actual.leaves[leaf].get(k).as_float(), expected[leaf].get(k).as_float(), 1e-10) << target;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Programs, WholeTensorOnEachTrip,
                         testing::Values("invariant_under_if", "invariant_under_carried_if",
                                         "invariants_in_while", "invariant_loop", "invariant_gather",
                                         "padded", "rolled_and_joined", "accepted_by_if", "accepted_by_where",
                                         "rejected_row", "swapped", "old_element", "chosen_by_if",
                                         "chosen_by_where", "rule_that_updates",
                                         "rule_that_reads_both_versions", "rule_that_reads",
                                         "checkpointed_update", "stopped_read", "stopped_carry"),
                         [](const auto& parameters) { return parameters.param; });

/// The power of the size that the work of `f` grows with.
double growth(const std::string& source) {
  const ir::Function function = elaborate(source);
  return std::log2(ratio(measure(function, 80).operations, measure(function, 40).operations));
}

TEST(JacobianCost, TakesTheShorterSideOfVariableSizes) {
  EXPECT_LT(growth("def f(x: f64[N], p: f64[P]) { jacobian(|v| p[:P // 100 + 1] * sum(sin(v)))(x) }"), 1.1);
  EXPECT_LT(growth("def f(x: f64[N], p: f64[P]) { jacobian(|v| x * sum(sin(v)))(p[:P // 100 + 1]) }"), 1.1);
}

TEST(RuleCost, OnlyAMissingRuleThatIsNotProvablyLinearCostsPasses) {
  const std::string rule = "def g(x: f64[N]) { 2 * x } ";
  const std::string branching = "(y, d) { if any(d != 0) { 2 * d } else { zeros_like(x) } } ";
  const std::string linear = R"((y, d) {
    var total = zeros_like(x)
    for k in 0..2 { total = total + where(x > 9, 0, d / x * x) }
    total
} )";
  const std::string forward = "\ndef f(x: f64[N]) { jvp(g, x, x) }";
  const std::string reverse = "\ndef f(x: f64[N]) { vjp(g, x, x) }";
  EXPECT_LT(growth(rule + "pullback" + linear + forward), 1.1);
  EXPECT_LT(growth(rule + "pushforward" + linear + reverse), 1.1);
  EXPECT_LT(growth(rule + "pullback" + branching + "pushforward" + branching + forward), 1.1);
  EXPECT_LT(growth(rule + "pullback" + branching + "\ndef f(x: f64[N]) { jacobian(g)(x) }"), 2.1);
  EXPECT_LT(
      growth(rule + "pullback" + branching + "\ndef f(x: f64[N]) { vjp(grad(|v| sum(g(v) ** 2)), x, x) }"),
      1.1);
}

TEST(Checkpoint, BoundsALoopsTapeByItsLogarithm) {
  const auto cost = [](int steps) {
    const std::string loop = "checkpointed_loop(|h, w, i| sin(h * w), x, x, " + std::to_string(steps) + ")";
    return measure(gradient_function(elaborate("def f(x: f64[N]) { sum(" + loop + ") }")), 100);
  };
  const auto few = cost(64);
  const auto many = cost(64 * 64);
  EXPECT_LE(ratio(many.peak_bytes, few.peak_bytes), 2);
  EXPECT_LE(ratio(many.operations, few.operations), 2 * 64);
}

TEST(Checkpoint, LowersPeakMemory) {
  const std::string source = R"(
def block(h) { tanh(tanh(tanh(tanh(tanh(tanh(h)))))) }
def stack(x, layer) {
    var h = x
    for l in 0..20 { h = layer(h) }
    sum(h)
}
def unrolled(x, layer, depth) { if depth == 0 { sum(x) } else { unrolled(layer(x), layer, depth - 1) } }
def loop_stored(x: f64[N]) { stack(x, block) }
def loop_recomputed(x: f64[N]) { stack(x, checkpoint(block)) }
def chain_stored(x: f64[N]) { unrolled(x, block, 20) }
def chain_recomputed(x: f64[N]) { unrolled(x, checkpoint(block), 20) }
)";
  const auto peak = [&](const std::string& name) {
    return measure(gradient_function(elaborate(source, name)), 1000).peak_bytes;
  };
  for (const std::string form : {"loop", "chain"}) {
    const double saving = ratio(peak(form + "_stored"), peak(form + "_recomputed"));
    std::printf("checkpoints in a %s: %.2f times less memory at the peak\n", form.c_str(), saving);
    EXPECT_GE(saving, 3);
  }
}

}  // namespace
}  // namespace tdl::driver
