#include "tests/random/derivatives.h"

#include <fmt/core.h>

#include <cmath>
#include <span>

#include "driver/gradient.h"
#include "ir/rewriter.h"

namespace tdl::testing {
namespace {

struct Product {
  double value = 0;
  double scale = 1;  // of its terms, and so of its rounding error
};

Product dot(std::span<const Tensor> left, std::span<const Tensor> right) {
  Product product;
  for (std::size_t leaf = 0; leaf < left.size(); ++leaf) {
    for (std::int64_t k = 0, count = left[leaf].count(); k < count; ++k) {
      const double term = left[leaf].get(k).as_float() * right[leaf].get(k).as_float();
      product.value += term;
      product.scale += std::abs(term);
    }
  }
  return product;
}

Tensors moved(const Tensors& arguments, std::span<const Tensor> direction, double step) {
  Tensors result;
  for (const Tensor& argument : arguments) {
    const Tensor& copy = result.emplace_back(argument.clone());
    if (!is_float(copy.element)) continue;
    for (std::int64_t k = 0, count = copy.count(); k < count; ++k)
      copy.as<double>()[k] += step * direction[0].as<double>()[k];
    direction = direction.subspan(1);
  }
  return result;
}

driver::Runnable interpreted(const ir::Function& function) {
  return driver::make_runnable(function, parse_target("interp"), verify_after);
}

/// Takes the `count` leaves after the first `results` out of `outcome`.
Tensors take_derivatives(Outcome& outcome, std::size_t results, std::size_t count) {
  if (!outcome) throw Mismatch{"a derivative stops with an error"};
  const auto first = outcome->begin() + static_cast<std::ptrdiff_t>(results);
  const auto last = first + static_cast<std::ptrdiff_t>(count);
  Tensors taken(first, last);
  outcome->erase(first, last);
  return taken;
}

}  // namespace

ir::Function tangent_function(const ir::Function& function) {
  ir::Values floats = function.body.parameters;
  std::erase_if(floats, [](const ir::Value& leaf) { return !is_float(leaf.element()); });
  ir::Function tangent = function;
  tangent.result = {.kind = Structure::Kind::tuple, .children = {function.result, function.result}};
  ir::Values parameters = function.body.parameters;
  ir::Values operands = floats;
  for (const ir::Value& leaf : floats) {
    operands.push_back(parameters.emplace_back(ir::make_parameter(leaf.type())));
    tangent.parameters.push_back({"along_" + std::to_string(parameters.size()), {}});
  }
  ir::Builder builder;
  builder.open(parameters);
  ir::Rewriter rewriter(builder);
  builder.open(rewriter.renew(floats));
  ir::Region body = builder.close(rewriter.inline_region(function.body, rewriter(function.body.parameters)));
  tangent.body = builder.close(builder.jvp(operands, std::move(body)));
  return tangent;
}

bool confirm_derivatives(const ir::Function& function, const SizeValues& sizes, std::uint64_t seed) {
  const driver::Runnable plain = interpreted(function);
  const Tensors arguments = arguments_for(function, sizes, seed);
  const Trial trial(plain, arguments);
  if (!trial.expected()) return true;
  const std::size_t results = function.body.results.size();

  const ir::Function reverse = driver::gradient_function(function);
  const Tensors with_cotangents = arguments_for(reverse, sizes, seed);
  const std::span u = std::span(with_cotangents).subspan(arguments.size());
  const ir::Function forward = tangent_function(function);
  const Tensors with_tangents = arguments_for(forward, sizes, seed);
  const std::span v = std::span(with_tangents).subspan(arguments.size());

  Outcome pulled = outcome_of(interpreted(reverse), with_cotangents);
  const Product by_reverse = dot(v, take_derivatives(pulled, results, v.size()));
  Outcome pushed = outcome_of(interpreted(forward), with_tangents);
  const Product by_forward = dot(u, take_derivatives(pushed, results, results));
  trial.confirm("the value from vjp", pulled);
  trial.confirm("the value from jvp", pushed);
  const Product value = dot(u, *trial.expected());
  if (!std::isfinite(value.value)) return false;

  const double scale = by_reverse.scale + by_forward.scale;
  if (!(std::abs(by_reverse.value - by_forward.value) <= 1e-10 * scale)) {
    throw Mismatch{"<vjp(u), v> is not <u, jvp(v)>",
                   fmt::format("{} and {}", by_reverse.value, by_forward.value)};
  }
  double ahead = 0;
  double behind = 0;
  // A shorter step is less likely to cross a kink, but has more rounding error.
  for (const double step : {1e-5, 1e-6, 1e-7}) {
    const auto slope = [&](double signed_step) {
      const Outcome outcome = outcome_of(plain, moved(arguments, v, signed_step));
      return outcome ? (dot(u, *outcome).value - value.value) / signed_step : NAN;
    };
    ahead = slope(step);
    behind = slope(-step);
    if (std::abs((ahead + behind) / 2 - by_reverse.value) <= 1e-7 * scale + 1e-15 * value.scale / step)
      return true;
  }
  if (!(std::abs(ahead - behind) < std::abs((ahead + behind) / 2 - by_reverse.value))) return false;
  throw Mismatch{"the gradient is not the central difference",
                 fmt::format("{} and {}", by_reverse.value, (ahead + behind) / 2)};
}

}  // namespace tdl::testing
