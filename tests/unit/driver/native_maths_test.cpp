// The inline maths functions, against libm's in long double.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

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

/// Random bit patterns, dense sweeps of the useful ranges, and the neighbours of each place where a
/// function changes its method or its result leaves the range.
template <typename Float, typename Bits>
std::vector<Float> make_samples() {
  using Limits = std::numeric_limits<Float>;
  std::mt19937_64 generator(1);
  std::vector<Float> samples{Limits::quiet_NaN()};
  for (int k = 0; k < 30000; ++k) {
    samples.push_back(std::bit_cast<Float>(static_cast<Bits>(generator())));
    if (k % 32 == 0) samples.push_back(Limits::min() * std::generate_canonical<Float, 64>(generator));
  }
  for (const Float reach : {1e-3F, 0.1F, 0.5F, 1.0F, 2.0F, 7.0F, 20.0F, 110.0F, 750.0F, 3e4F, 1e9F}) {
    std::uniform_real_distribution<Float> uniform(-reach, reach);
    for (int k = 0; k < 10000; ++k) samples.push_back(uniform(generator));
  }
  std::vector<Float> edges{0, 0x1p-60F, 0.5F, 1, 2, 4, 6, 20, 40, 3e4F, 1e9F, std::numbers::sqrt2_v<Float>};
  for (const Float limit : {Limits::denorm_min(), Limits::min(), Limits::epsilon(), Limits::max()})
    edges.insert(edges.end(), {limit, std::log(limit)});
  for (long double k = 1; k < 1e9; k = std::floor(k * 1.01L) + 1)
    edges.push_back(static_cast<Float>(k * std::numbers::pi_v<long double> / 2));
  for (const Float edge : edges) {
    Float below = edge;
    Float above = edge;
    for (int step = 0; step < 3; ++step) {
      samples.insert(samples.end(), {below, -below, above, -above});
      below = std::nextafter(below, -Limits::infinity());
      above = std::nextafter(above, Limits::infinity());
    }
  }
  return samples;
}

/// Infinite for a wrong NaN, infinity or sign of zero.
template <typename Float>
double ulps_between(Float actual, long double exact) {
  using Limits = std::numeric_limits<Float>;
  const auto rounded = static_cast<Float>(exact);
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent));
}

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

const MathsFunction functions[] = {{ir::Primitive::exp, expl},   {ir::Primitive::expm1, expm1l},
                                   {ir::Primitive::log, logl},   {ir::Primitive::log1p, log1pl},
                                   {ir::Primitive::tanh, tanhl}, {ir::Primitive::erf, erfl},
                                   {ir::Primitive::sin, sinl},   {ir::Primitive::cos, cosl}};
INSTANTIATE_TEST_SUITE_P(, NativeMaths, testing::ValuesIn(functions), testing::PrintToStringParamName());

}  // namespace
}  // namespace tdl::driver
