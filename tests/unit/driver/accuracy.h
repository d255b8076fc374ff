// Measures of how near compiled code comes to a reference.
#pragma once
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "base/tensor.h"

namespace tdl::driver {

/// The largest difference, as a share of the largest expected element. NaN if there is one.
inline double relative_error(const Tensor& actual, const Tensor& expected) {
  double error = 0;
  double scale = 0;
  for (std::int64_t k = 0, count = expected.count(); k < count; ++k) {
    const double difference = std::abs(actual.get(k).as_float() - expected.get(k).as_float());
    if (std::isnan(difference)) return difference;
    error = std::max(error, difference);
    scale = std::max(scale, std::abs(expected.get(k).as_float()));
  }
  return error / scale;
}

/// `tolerance` is for f32. An f64 has to be within 1e-12, and anything else exact.
inline void expect_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                         double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t k = 0; k < actual.size(); ++k) {
    SCOPED_TRACE("result " + std::to_string(k));
    ASSERT_EQ(actual[k].shape, expected[k].shape);
    const ElementType element = actual[k].element;
    const double other = is_float(element) ? 1e-12 : 0;
    EXPECT_LE(relative_error(actual[k], expected[k]), element == ElementType::f32 ? tolerance : other);
  }
}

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

}  // namespace tdl::driver
