// The inline maths functions, against libm's in long double.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/unit/driver/accuracy.h"
#include "tests/unit/driver/native_support.h"

namespace tdl::driver {
namespace {

constexpr double most_ulps = 4;

struct MathsFunction {
  ir::Primitive primitive;
  long double (*exact)(long double);

  friend std::ostream& operator<<(std::ostream& stream, const MathsFunction& function) {
    return stream << name_of(function.primitive);
  }
};

template <typename Float, typename Bits>
void check_accuracy(const MathsFunction& maths, ElementType element) {
  static const std::vector<Float> samples = make_samples<Float, Bits>();
  const auto count = static_cast<std::int64_t>(samples.size());
  const Tensor x = Tensor::allocate(element, {count});
  std::ranges::copy(samples, x.as<Float>());
  std::vector<long double> exact(samples.size());
  std::ranges::transform(samples, exact.begin(), maths.exact);

  const std::string name(name_of(maths.primitive));
  const std::string type(name_of(element));
  const ir::Function function =
      function_of("def f(x: " + type + "[" + std::to_string(count) + "]) {\n  let g = " + name + R"(
    var y = x
    var i = 0
    while i < len(x) { y[i] = g(y[i]); i += 1 }
    (g(x), y)
  })");
  std::vector<std::string> targets{"llvm"};
#ifdef __x86_64__
  targets.emplace_back("llvm -mcpu=x86-64-v2");  // which has no FMA
#endif
  for (const std::string& target : targets) {
    const std::vector<loops::Type> uses = uses_of(maths.primitive, kernel_for(target, function));
    ASSERT_GT(std::ranges::max(uses, {}, &loops::Type::lanes).lanes, 1);
    ASSERT_EQ(std::ranges::min(uses, {}, &loops::Type::lanes).lanes, 1);
    double worst = 0;
    Float worst_at = 0;
    for (const Tensor& result : run_on(target, function, {x})) {
      for (std::size_t k = 0; k < samples.size(); ++k) {
        if (const double error = ulps_between(result.as<Float>()[k], exact[k]); error > worst) {
          worst = error;
          worst_at = samples[k];
        }
      }
    }
    std::printf("%s in %s for %s: %.2f ULP at %.17g\n", name.c_str(), type.c_str(), target.c_str(), worst,
                static_cast<double>(worst_at));
    EXPECT_LE(worst, most_ulps);
  }
}

class NativeMaths : public testing::TestWithParam<MathsFunction> {};

TEST_P(NativeMaths, IsAccurateInF32) { check_accuracy<float, std::uint32_t>(GetParam(), ElementType::f32); }

TEST_P(NativeMaths, IsAccurateInF64) { check_accuracy<double, std::uint64_t>(GetParam(), ElementType::f64); }

const MathsFunction functions[] = {
    {ir::Primitive::exp, expl},     {ir::Primitive::expm1, expm1l}, {ir::Primitive::log, logl},
    {ir::Primitive::log1p, log1pl}, {ir::Primitive::tanh, tanhl},   {ir::Primitive::erf, erfl},
    {ir::Primitive::sin, sinl},     {ir::Primitive::cos, cosl},     {ir::Primitive::asin, asinl},
    {ir::Primitive::acos, acosl},   {ir::Primitive::atan, atanl}};
INSTANTIATE_TEST_SUITE_P(, NativeMaths, testing::ValuesIn(functions), testing::PrintToStringParamName());

template <typename Float, typename Bits>
void check_power(ElementType element) {
  const std::vector<Float> samples = make_samples<Float, Bits>();
  const auto count = static_cast<std::int64_t>(samples.size());
  const std::vector arguments{Tensor::allocate(element, {count}), Tensor::allocate(element, {count})};
  const std::array<Float, 7> exponents{0.5, -1.7, 3, -2, 0, 11.25, INFINITY};
  for (std::int64_t k = 0; k < count; ++k) {
    arguments[0].as<Float>()[k] = samples[k];
    arguments[1].as<Float>()[k] = exponents[k % exponents.size()];
  }
  const std::string type = std::string(name_of(element)) + "[" + std::to_string(count) + "]";
  const Tensor powers =
      run_on("llvm", function_of("def f(x: " + type + ", y: " + type + ") { x ** y }"), arguments)[0];
  for (std::int64_t k = 0; k < count; ++k) {
    const Float exponent = exponents[k % exponents.size()];
    ASSERT_LE(ulps_between(powers.as<Float>()[k], powl(samples[k], exponent)), most_ulps)
        << samples[k] << " ** " << exponent << " gave " << powers.as<Float>()[k];
  }
  for (const double half : {-3.5, -1.5, -0.5, 0.5, 2.5}) {
    const Tensor roots =
        run_on("llvm", function_of("def f(x: " + type + ") { x ** (" + std::to_string(half) + ") }"),
               {arguments[0]})[0];
    for (std::int64_t k = 0; k < count; ++k) {
      ASSERT_LE(ulps_between(roots.as<Float>()[k], powl(samples[k], half)), most_ulps)
          << samples[k] << " ** " << half << " gave " << roots.as<Float>()[k];
    }
  }
}

TEST(NativePower, IsAccurate) {
  check_power<float, std::uint32_t>(ElementType::f32);
  check_power<double, std::uint64_t>(ElementType::f64);
}

}  // namespace
}  // namespace tdl::driver
