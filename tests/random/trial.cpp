#include "tests/random/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/random/scope.h"

namespace tdl::testing {
namespace {

double distance(Scalar left, Scalar right) {
  const double a = left.as_float();
  const double b = right.as_float();
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

struct Difference {
  double largest = 0;
  std::int64_t position = 0;
  double scale = 1;  // the largest finite magnitude expected, or 1
};

Difference difference(const Tensor& expected, const Tensor& actual) {
  if (expected.shape != actual.shape) return {std::numeric_limits<double>::infinity()};
  Difference found;
  for (std::int64_t k = 0, count = expected.count(); k < count; ++k) {
    const Scalar wanted = expected.get(k);
    if (std::isfinite(wanted.as_float())) found.scale = std::max(found.scale, std::abs(wanted.as_float()));
    if (const double gap = distance(wanted, actual.get(k)); gap > found.largest)
      found = {gap, k, found.scale};
  }
  return found;
}

}  // namespace

Tensors arguments_for(const ir::Function& function, const SizeValues& sizes, std::uint64_t seed) {
  return make_arguments(function, sizes, [&](const Tensor& tensor) {
    Dice dice(seed = seed * 31 + 1);
    for (std::int64_t k = 0, count = tensor.count(); k < count; ++k) {
      const double number = is_float(tensor.element)
                                ? dice.between(-1.25, 1.25)
                                : static_cast<double>(dice.below(tensor.shape.empty() ? 9 : count));
      tensor.set(k, Scalar::from_float(ElementType::f64, number));
    }
  });
}

Outcome outcome_of(const driver::Runnable& runnable, const Tensors& arguments, std::string* message) {
  Tensors printed;
  const Host host{[&](const Effect&, const auto& leaves) {
    for (const Tensor& leaf : leaves) printed.push_back(leaf.clone());
  }};
  try {
    Tensors leaves = runnable(arguments, host).leaves;
    leaves.insert(leaves.end(), printed.begin(), printed.end());
    return leaves;
  } catch (const Error& error) {
    if (message != nullptr) *message = error.what();
    return std::nullopt;
  }
}

Trial::Trial(const driver::Runnable& reference, Tensors arguments)
    : reference_(reference), arguments_(std::move(arguments)), expected_(outcome_of(reference, arguments_)) {}

/// How far a leaf moves when each float argument moves by a few times `rounding`.
double Trial::instability(std::size_t leaf, double rounding) const {
  double largest = 0;
  for (int attempt = 0; attempt < 6; ++attempt) {
    Dice dice(attempt / 2);
    Tensors nearby;
    for (const Tensor& argument : arguments_) {
      const Tensor& moved = nearby.emplace_back(argument.clone());
      for (std::int64_t k = 0, count = is_float(moved.element) ? moved.count() : 0; k < count; ++k) {
        const double factor = 1 + rounding * dice.between(-8, 8) * (attempt % 2 == 0 ? 1 : -1);
        moved.set(k, Scalar::from_float(ElementType::f64, moved.get(k).as_float() * factor));
      }
    }
    if (const Outcome outcome = outcome_of(reference_, nearby))
      largest = std::max(largest, difference((*expected_)[leaf], (*outcome)[leaf]).largest);
  }
  return largest;
}

bool Trial::confirm(const std::string& what, const Outcome& actual, const std::string& message) const {
  // The error may be in a value that is never used, and that an optimisation skips.
  if (!expected_) return true;
  if (!actual) throw Mismatch{what + " stops with an error", message};
  if (actual->size() != expected_->size()) throw Mismatch{what + " has other effects"};
  bool is_close = true;
  for (std::size_t leaf = 0; leaf < actual->size(); ++leaf) {
    const Tensor& wanted = (*expected_)[leaf];
    const Tensor& got = (*actual)[leaf];
    if (wanted.element != got.element || wanted.shape != got.shape)
      throw Mismatch{what + " has another type"};
    const bool is_single = wanted.element == ElementType::f32;
    const Difference found = difference(wanted, got);
    if (found.largest <= (is_single ? 1e-4 : is_float(wanted.element) ? 1e-10 : 0) * found.scale) continue;
    is_close = false;
    if (found.largest <= 4 * instability(leaf, is_single ? 0x1p-23 : 0x1p-52)) continue;
    throw Mismatch{what + " differs",
                   fmt::format("element {} of leaf {} is {}, not {}", found.position, leaf,
                               to_string(got.get(found.position)), to_string(wanted.get(found.position)))};
  }
  return is_close;
}

}  // namespace tdl::testing
