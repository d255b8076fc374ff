#include "autodiff/seeds.h"

#include <limits>
#include <numbers>

#include "ir/control.h"

namespace tdl::autodiff {
namespace {

using ir::Builder;
using ir::Size;
using ir::Sizes;
using ir::Value;
using ir::Values;
using enum ir::Primitive;

/// The gap, relative to a result, that a solver's tolerance may explain. A clip leaves one of over a half.
constexpr double iteration_tolerance = 1e-2;
/// The same for rounding, which in f64 leaves room for a small constant that guards a division.
constexpr double f32_tolerance = 1e-4;
constexpr double f64_tolerance = 1e-6;
/// The same relative to the largest result, for one that is nothing but rounding error.
constexpr double noise_tolerance = 1e-6;
/// The most elements of a rule's matrix that are stored.
constexpr std::int64_t most_stored = 1 << 22;

Value number(double value) { return ir::constant(ElementType::f64, value); }

Value wide_element(Builder& builder, const Value& tensor, const Sizes& index) {
  return builder.cast(builder.read(tensor, index), ElementType::f64);
}

/// Tensors like `model`, whose elements are computed in f64.
Values tabulate_like(Builder& builder, const Values& model,
                     const std::function<Value(std::size_t leaf, const Sizes& index)>& element) {
  Values tensors;
  for (std::size_t leaf = 0; leaf < model.size(); ++leaf) {
    tensors.push_back(builder.tabulate(model[leaf].type().shape, [&](const Sizes& index) {
      return builder.cast(element(leaf, index), model[leaf].element());
    }));
  }
  return tensors;
}

Values scaled(Builder& builder, const Values& tensors, ir::Primitive how, const Value& factor) {
  return tabulate_like(builder, tensors, [&](std::size_t leaf, const Sizes& index) {
    return builder.apply(how, {wide_element(builder, tensors[leaf], index), factor});
  });
}

/// The largest absolute value, with no derivative.
Value magnitude(Builder& builder, const Values& tensors) {
  Value largest = number(0);
  for (const Value& tensor : tensors) {
    const Value own = builder.reduce(ir::Reducer::maximum, tensor.type().shape, [&](const Sizes& index) {
      return builder.apply(abs, {wide_element(builder, tensor, index)});
    });
    largest = builder.apply(ir::Primitive::maximum, {largest, own});
  }
  return builder.wrap(ir::Kind::stop_gradient, largest);
}

/// `size`, or 1 if nothing can be divided by it.
Value as_divisor(Builder& builder, const Value& size) {
  const Value is_finite = builder.apply(less, {size, number(std::numeric_limits<double>::infinity())});
  const Value is_positive = builder.apply(less, {number(0), size});
  return builder.apply(select, {builder.apply(bit_and, {is_finite, is_positive}), size, number(1)});
}

/// The sum over all elements of `row[prefix..., :]` times `weights`, in f64.
Value inner_product(Builder& builder, const Values& row, const Sizes& prefix, const Values& weights) {
  Value total = number(0);
  for (std::size_t leaf = 0; leaf < row.size(); ++leaf) {
    const Value& weight = weights[leaf];
    const Value own = builder.reduce(ir::Reducer::sum, weight.type().shape, [&](const Sizes& index) {
      return builder.apply(chain,
                           {builder.read(weight, index), builder.read(row[leaf], joined(prefix, index))});
    });
    total = builder.apply(add, {total, builder.cast(own, ElementType::f64)});
  }
  return total;
}

/// Zeros like `model`, but for a 1 at the row-major `position` of one leaf.
Values one_hot(Builder& builder, const Values& model, std::size_t hot_leaf, const Size& position) {
  return tabulate_like(builder, model, [&](std::size_t leaf, const Sizes& index) {
    if (leaf != hot_leaf) return number(0);
    const Value is_hot =
        builder.apply(equal, {flatten(index, model[leaf].type().shape).value(), position.value()});
    return builder.apply(select, {is_hot, number(1), number(0)});
  });
}

}  // namespace

Values zeros_like(Builder& builder, const Values& values) {
  Values zeros;
  for (const Value& value : values) zeros.push_back(builder.zeros(value.type()));
  return zeros;
}

Values parameters_like(const Values& values) {
  Values parameters;
  for (const Value& value : values) parameters.push_back(ir::make_parameter(value.type()));
  return parameters;
}

Values combined(Builder& builder, const Values& left, ir::Primitive how, const Values& right) {
  return tabulate_like(builder, left, [&](std::size_t leaf, const Sizes& index) {
    return builder.apply(how, {builder.read(left[leaf], index), builder.read(right[leaf], index)});
  });
}

Values generic_like(Builder& builder, const Values& seeds) {
  return tabulate_like(builder, seeds, [&](std::size_t leaf, const Sizes& index) {
    // The fractions of an irrational quadratic have no period, and a part at every frequency.
    const Value position = builder.cast(flatten(index, seeds[leaf].type().shape).value(), ElementType::f64);
    const Value t = builder.apply(add, {position, number(std::numbers::e * static_cast<double>(leaf + 1))});
    const Value phase = builder.apply(multiply, {builder.apply(multiply, {t, t}), number(std::numbers::phi)});
    const Value fraction = builder.apply(subtract, {phase, builder.apply(floor, {phase})});
    const Value offset =
        builder.apply(select, {builder.apply(less, {fraction, number(0.5)}), number(-2.25), number(0.25)});
    return builder.apply(add, {builder.apply(add, {fraction, fraction}), offset});
  });
}

ir::Region normalised(Builder& builder, const ir::Region& rule) {
  const Values seeds = parameters_like(rule.parameters);
  builder.open(seeds);
  const Value size = magnitude(builder, seeds);
  const Value scale = as_divisor(builder, size);
  const Value is_zero = builder.apply(equal, {size, number(0)});
  builder.open();
  ir::Region nothing = builder.close(zeros_like(builder, rule.results));
  builder.open();
  const Values results = ir::Rewriter(builder).inline_region(rule, scaled(builder, seeds, divide, scale));
  ir::Region something = builder.close(scaled(builder, results, multiply, scale));
  return builder.close(builder.if_else(is_zero, std::move(nothing), std::move(something)));
}

Values shifted(Builder& builder, const LinearMap& rule, const Values& seeds) {
  const Value scale = as_divisor(builder, magnitude(builder, seeds));
  const Values generic = generic_like(builder, seeds);
  const Values moved = rule(combined(builder, generic, add, scaled(builder, seeds, divide, scale)));
  return scaled(builder, combined(builder, moved, subtract, rule(generic)), multiply, scale);
}

Value acts_linearly(Builder& builder, const LinearMap& rule, const Values& seeds, const Values& results,
                    bool is_approximate) {
  // rule(seeds + probe) + rule(-4 * probe) / 4 must be rule(seeds). The 4 reaches well past any seed that
  // `normalised` and `shifted` will use.
  const Value size = magnitude(builder, seeds);
  const Values probe = scaled(builder, generic_like(builder, seeds), multiply,
                              builder.apply(ir::Primitive::maximum, {size, number(1)}));
  const Values near = rule(combined(builder, seeds, add, probe));
  const Values far = scaled(builder, rule(scaled(builder, probe, multiply, number(-4))), divide, number(4));
  const Value is_zero = builder.apply(equal, {size, number(0)});
  const Values expected = tabulate_like(builder, results, [&](std::size_t leaf, const Sizes& index) {
    return builder.apply(select, {is_zero, number(0), wide_element(builder, results[leaf], index)});
  });
  const Values gaps = combined(builder, combined(builder, near, add, far), subtract, expected);
  const Value noise =
      builder.apply(multiply, {magnitude(builder, joined(near, far)), number(noise_tolerance)});
  Value agrees = ir::boolean(true);
  for (std::size_t leaf = 0; leaf < gaps.size(); ++leaf) {
    const double rounding = gaps[leaf].element() == ElementType::f32 ? f32_tolerance : f64_tolerance;
    const Value allowed = builder.apply(multiply, {magnitude(builder, {near[leaf], far[leaf]}),
                                                   number(is_approximate ? iteration_tolerance : rounding)});
    const Value is_close =
        builder.apply(less_equal, {magnitude(builder, {gaps[leaf]}), builder.apply(add, {allowed, noise})});
    agrees = builder.apply(bit_and, {agrees, is_close});
  }
  return agrees;
}

Values transpose_by_passes(Builder& builder, const LinearMap& rule, const Values& model,
                           const Values& weights) {
  Size row_length;
  for (const Value& weight : weights) row_length = row_length + product(weight.type().shape);
  Values results;
  for (std::size_t leaf = 0; leaf < model.size(); ++leaf) {
    const ir::Type& type = model[leaf].type();
    const Size count = product(type.shape);
    // The stored rows do not depend on the weights, so the columns of a Jacobian or Hessian can share them.
    const Value row = ir::make_index(ir::minimum(count, ir::floor_divide(Size(most_stored), row_length + 1)));
    builder.open({row});
    const Values stored = builder.map(builder.close(rule(one_hot(builder, model, leaf, Size(row)))));
    const Value flat = builder.tabulate({count}, [&](const Sizes& index) {
      Value total;
      const Value is_stored = builder.apply(less, {index[0].value(), extent_of(row).value()});
      build_if(builder, is_stored, {&total}, [&](bool holds) {
        total = holds ? inner_product(builder, stored, index, weights)
                      : inner_product(builder, rule(one_hot(builder, model, leaf, index[0])), {}, weights);
      });
      return builder.cast(total, type.element);
    });
    results.push_back(builder.reshape(flat, type.shape));
  }
  return results;
}

}  // namespace tdl::autodiff
