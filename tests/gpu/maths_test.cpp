// The functions that device code has in place of libm's, against those in long double.
#include <gtest/gtest.h>

#include "tests/unit/driver/accuracy.h"
#include "tests/unit/driver/native_support.h"

namespace tdl::driver {
namespace {

using Real = long double;

struct DeviceFunction {
  std::string name;
  std::string expression;
  Real (*exact)(Real x, Real y);
  double most_ulps = 4;

  friend std::ostream& operator<<(std::ostream& stream, const DeviceFunction& function) {
    return stream << function.name;
  }
};

template <typename Float, typename Bits>
void check_accuracy(const DeviceFunction& maths, ElementType element) {
  using Limits = std::numeric_limits<Float>;
  static const std::vector<Float> samples = make_samples<Float, Bits>();
  std::vector<std::array<Float, 2>> pairs;
  for (std::size_t k = 0; k < samples.size(); k += 29) {
    pairs.push_back({samples[k], samples[(k * 7919) % samples.size()]});
    pairs.push_back({samples[k], samples[(k + 1) % samples.size()]});
  }
  const Float special[] = {
      0, 0.5, 1, 2, 3, 10, Limits::denorm_min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (const Float x : special) {
    for (const Float y : special) pairs.insert(pairs.end(), {{x, y}, {-x, y}, {x, -y}, {-x, -y}});
  }
  const Tensor both = Tensor::allocate(element, {std::ssize(pairs), 2});
  std::ranges::copy(pairs, both.as<std::array<Float, 2>>());
  const ir::Function function =
      function_of("def f(p: " + std::string(name_of(element)) + "[" + std::to_string(pairs.size()) +
                  ", 2]) { let (x, y) = (p[:, 0], p[:, 1]); " + maths.expression + " }");
  const Tensor result = run_on("cuda", function, {both})[0];
  double worst = 0;
  std::array<Float, 2> worst_at{};
  for (std::size_t k = 0; k < pairs.size(); ++k) {
    if (const double error = ulps_between(result.as<Float>()[k], maths.exact(pairs[k][0], pairs[k][1]));
        error > worst) {
      worst = error;
      worst_at = pairs[k];
    }
  }
  EXPECT_LE(worst, maths.most_ulps) << testing::PrintToString(worst_at);
}

class DeviceMaths : public testing::TestWithParam<DeviceFunction> {};

TEST_P(DeviceMaths, IsAccurateInF32) { check_accuracy<float, std::uint32_t>(GetParam(), ElementType::f32); }

TEST_P(DeviceMaths, IsAccurateInF64) { check_accuracy<double, std::uint64_t>(GetParam(), ElementType::f64); }

template <Real (*exact)(Real)>
DeviceFunction unary(const std::string& name) {
  return {name, name + "(x)", [](Real x, Real) { return exact(x); }};
}

const DeviceFunction functions[] = {
    unary<log2l>("log2"),
    unary<sinl>("sin"),
    unary<cosl>("cos"),
    unary<tanl>("tan"),
    unary<asinl>("asin"),
    unary<acosl>("acos"),
    unary<atanl>("atan"),
    unary<sinhl>("sinh"),
    unary<coshl>("cosh"),
    unary<asinhl>("asinh"),
    unary<acoshl>("acosh"),
    unary<atanhl>("atanh"),
    {"atan2", "atan2(x, y)", atan2l},
    {"power", "x ** y", powl},
    {"remainder", "abs(x) % abs(y)", [](Real x, Real y) { return fmodl(fabsl(x), fabsl(y)); }, 0}};
INSTANTIATE_TEST_SUITE_P(, DeviceMaths, testing::ValuesIn(functions), testing::PrintToStringParamName());

}  // namespace
}  // namespace tdl::driver
