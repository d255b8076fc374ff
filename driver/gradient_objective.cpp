#include "driver/gradient_objective.h"

#include <limits>

#include "ir/rewriter.h"

namespace tdl::driver {
namespace {

using ir::Primitive;
using ir::Value;
using ir::Values;

constexpr ElementType f64 = ElementType::f64;

Value weighted_sum(ir::Builder& builder, const Value& tensor, double phase) {
  const ir::Sizes& shape = tensor.type().shape;
  return builder.reduce(ir::Reducer::sum, shape, [&](const ir::Sizes& index) {
    const Value position = builder.cast(flatten(index, shape).value(), f64);
    const Value angle = builder.apply(Primitive::add, {position, ir::constant(f64, phase)});
    const Value element = builder.read(tensor, index);
    const Value term = builder.apply(Primitive::multiply, {element, builder.apply(Primitive::cos, {angle})});
    const Value infinity = ir::constant(f64, std::numeric_limits<double>::infinity());
    const Value is_infinite =
        builder.apply(Primitive::equal, {builder.apply(Primitive::abs, {element}), infinity});
    return builder.apply(Primitive::select, {is_infinite, ir::constant(f64, 0), term});
  });
}

}  // namespace

ir::Function scalar_objective(const ir::Function& function) {
  ir::Builder builder;
  builder.open(function.body.parameters);
  Value total = ir::constant(f64, 0);
  // The first weight is 1, so a scalar function is its own objective.
  double phase = 0;
  for (const Value& result : ir::Rewriter(builder).inline_region(function.body, function.body.parameters)) {
    if (!is_float(result.element())) continue;
    total = builder.apply(Primitive::add, {total, weighted_sum(builder, result, phase)});
    phase += 0.7;
  }
  ir::Function objective = function.with_body(builder.close({total}));
  objective.result = {};
  return objective;
}

ir::Function directional_derivative(const ir::Function& objective) {
  Values floats = objective.body.parameters;
  std::erase_if(floats, [](const Value& leaf) { return !is_float(leaf.element()); });
  ir::Function derivative = objective;
  Values parameters = objective.body.parameters;
  Values operands = floats;
  for (const Value& leaf : floats) {
    operands.push_back(parameters.emplace_back(ir::make_parameter(leaf.type())));
    derivative.parameters.push_back({"direction", {}});
  }
  ir::Builder builder;
  builder.open(parameters);
  ir::Rewriter rewriter(builder);
  builder.open(rewriter.renew(floats));
  ir::Region body =
      builder.close(rewriter.inline_region(objective.body, rewriter(objective.body.parameters)));
  derivative.body = builder.close({builder.jvp(operands, std::move(body))[1]});
  return derivative;
}

}  // namespace tdl::driver
