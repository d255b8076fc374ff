#include "backend/codegen/composed_math.h"

#include <limits>

namespace tdl::codegen {
namespace {

using ir::Primitive;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Real atan2(Real y, Real x, bool is_single) {
  const Real is_steep = abs(y) > abs(x);
  Real ratio = where(is_steep, abs(x) / abs(y), abs(y) / abs(x));
  ratio = where(abs(x).equals(abs(y)), where(x.equals(0.0), 0.0, 1.0), ratio);
  const Real is_far = ratio > std::numbers::sqrt2 - 1;
  const Real t = where(is_far, (ratio - 1.0) / (ratio + 1.0), ratio);
  Real angle = fma(t, series(t * t, is_single ? 11 : 22, [](int k) { return alternating(k) / (2 * k + 1); }),
                   where(is_far, pi / 4, 0.0));
  angle = where(is_steep, -angle + pi / 2, angle);
  return with_sign(where(is_negative(x), -angle + pi, angle), y);
}

/// exp(y * log(x)), with the logarithm and the product in two parts each.
Real precise_power(Real x, Real y) {
  const auto [exponent, mantissa] = split(x);
  const Real f = mantissa - 1.0;
  const Real divisor = f + 2.0;
  const Real s = f / divisor;
  const Real s_low = (fma(-s, divisor, f) - s * (f - (divisor - 2.0))) / divisor;
  const Real z = s * s;
  const Real cube = z * s;
  const Real cube_low = fma(z, s, -cube) + fma(s, s, -z) * s + z * s_low * 3.0;
  const Real tail = fma(cube, series(z, 12, [](int k) { return 2.0 / (2 * k + 3); }), cube_low * (2.0 / 3));
  const Real octaves = exponent * 0x1.62e42feep-1;
  const Real head = octaves + s * 2.0;
  const Real rest = octaves - head + s * 2.0 + (s_low * 2.0 + exponent * 0x1.a39ef35793c76p-33);
  const Real high = head + (tail + rest);
  const Real product = y * high;
  const Real result = exp(product);
  return where(result < infinity,
               fma(result, fma(y, high, -product) + y * (tail - (high - head) + rest), result), result);
}

/// A small whole power by squaring, or NaN unless that is exact.
Real exact_power(Real x, Real y) {
  const auto multiply = [](Real a, Real b) {
    return where(fma(a, b, -(a * b)).equals(0.0), a * b, not_a_number);
  };
  Real product = x.of(1.0);
  Real left = abs(y);
  for (int bit = 0; bit < 6; ++bit) {
    product = where(is_whole(left * 0.5), product, multiply(product, x));
    left = (left * 0.5).apply(Primitive::floor);
    x = multiply(x, x);
  }
  return where(is_whole(y) & left.equals(0.0) & (product > 0x1p-900),
               where(y < 0.0, x.of(1.0) / product, product), not_a_number);
}

Real power(Real x, Real y, bool is_single) {
  const Real logarithm = y * log(abs(x));
  Real magnitude = exp(logarithm);
  if (!is_single) {
    const Real exact = exact_power(abs(x), y);
    magnitude =
        where(exact.equals(exact), exact, where(abs(logarithm) < 800.0, precise_power(abs(x), y), magnitude));
  }
  magnitude = where(y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & y.equals(y)), 1.0, magnitude);
  const Real is_odd = is_whole(y) & !is_whole(y * 0.5);
  return where((x < 0.0) & (x > -infinity) & !is_whole(y), not_a_number,
               where(is_odd, with_sign(magnitude, x), magnitude));
}

}  // namespace

bool is_composed(llvm::StringRef name) {
  return name == "pow" || name == "asin" || name == "acos" || name == "atan" || name == "atan2";
}

Real composed(llvm::StringRef name, Real x, Real y, bool is_single) {
  if (name == "pow") return power(x, y, is_single);
  if (name == "atan" || name == "atan2") return atan2(x, name == "atan" ? x.of(1.0) : y, is_single);
  const Real other_side = sqrt((-x + 1.0) * (x + 1.0));
  return name == "asin" ? atan2(x, other_side, is_single) : atan2(other_side, x, is_single);
}

}  // namespace tdl::codegen
