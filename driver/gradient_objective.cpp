#include "driver/gradient_objective.h"

#include <limits>

#include "ir/rewriter.h"

namespace tdl::driver {
namespace {

using ir::Primitive;
using ir::Value;
using ir::Values;

constexpr ElementType f64 = ElementType::f64;

class Widener : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const ir::Op& op) override {
    ir::Operation wide{.kind = op->kind,
                       .operands = widened(op->operands),
                       .sizes = (*this)(op->sizes),
                       .attribute = op->attribute};
    for (const ir::Type& type : op->types) wide.types.push_back(widened(type));
    if (const auto* data = std::get_if<Tensor>(&op->attribute)) wide.attribute = in_f64(*data);
    if (!consumed_operands(wide).empty()) builder.consume(wide.operands);
    for (const ir::Region& region : op->regions) {
      open(region, true);
      wide.regions.push_back(builder.close(fill(region)));
    }
    return builder.emit(std::move(wide));
  }

  /// Opens a region with the widened parameters. Those of a function keep its integers, which shapes may
  /// name.
  void open(const ir::Region& region, bool renews_integers) {
    Values parameters;
    for (const Value& old : region.parameters) {
      if (is_float(old.element())) {
        bind(old, ir::make_parameter(widened(old.type()), old.name()));
      } else if (renews_integers) {
        renew({old});
      }
      parameters.push_back((*this)(old));
    }
    builder.open(parameters);
  }

  Values fill(const ir::Region& region) {
    for (const ir::Op& op : region.operations) visit(op);
    return widened(region.results);
  }

 private:
  ir::Type widened(const ir::Type& old) const {
    ir::Type type = (*this)(old);
    if (is_float(type.element)) type.element = f64;
    return type;
  }

  Values widened(const Values& old) const {
    Values values = (*this)(old);
    for (Value& value : values) {
      if (value.constant() && is_float(value.element())) value = Value(value.constant()->cast(f64));
    }
    return values;
  }
};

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

Tensor in_f64(const Tensor& tensor) {
  if (tensor.element != ElementType::f32) return tensor;
  Tensor wide = Tensor::allocate(f64, tensor.shape);
  for (std::int64_t position = 0; position < tensor.count(); ++position)
    wide.set(position, tensor.get(position));
  return wide;
}

ir::Function scalar_objective(const ir::Function& function) {
  ir::Builder builder;
  Widener widener(builder);
  widener.open(function.body, false);
  Value total = ir::constant(f64, 0);
  // The first weight is 1, so a scalar function is its own objective.
  double phase = 0;
  for (const Value& result : widener.fill(function.body)) {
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
