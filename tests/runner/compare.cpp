#include "tests/runner/compare.h"

#include <algorithm>
#include <cmath>

namespace tdl::testing {
namespace {

bool same_nesting(const Structure& actual, const Structure& literal) {
  return actual.kind == literal.kind && actual.name == literal.name && actual.fields == literal.fields &&
         std::ranges::equal(actual.children, literal.children, same_nesting);
}

bool same_elements(const Tensor& actual, const Tensor& literal) {
  if (literal.count() == 0) return actual.count() == 0;  // `[]` cannot show its shape or type
  if (actual.shape != literal.shape || is_float(actual.element) != is_float(literal.element) ||
      is_integer(actual.element) != is_integer(literal.element)) {
    return false;
  }
  // Rounding leaves an entry that should be 0 with an error in proportion to its neighbours.
  double scale = 0;
  for (std::int64_t k = 0; k < literal.count(); ++k) {
    if (std::isfinite(literal.get(k).as_float()))
      scale = std::max(scale, std::abs(literal.get(k).as_float()));
  }
  scale = scale == 0 ? 0.1 : std::min(scale, 1.0);
  const double tolerance = actual.element == ElementType::f32 ? 1e-5 : 1e-9;
  for (std::int64_t k = 0; k < literal.count(); ++k) {
    const double got = actual.get(k).as_float();
    const double wanted = literal.get(k).as_float();
    const bool same = !is_float(actual.element) ? actual.get(k).bits() == literal.get(k).bits()
                      : std::isfinite(wanted)
                          ? std::abs(got - wanted) <= tolerance * std::max(std::abs(wanted), scale)
                          : got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!same) return false;
  }
  return true;
}

}  // namespace

bool matches(const Tree& actual, const Tree& literal) {
  return same_nesting(actual.structure, literal.structure) &&
         std::ranges::equal(actual.leaves, literal.leaves, same_elements);
}

}  // namespace tdl::testing
