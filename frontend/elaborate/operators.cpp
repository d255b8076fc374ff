#include "frontend/elaborate/operators.h"

#include <algorithm>
#include <cmath>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

using ir::Primitive;
using syntax::Operator;

constexpr Element untyped_float{ElementType::f64, Typing::untyped};

bool is_between(Primitive primitive, Primitive first, Primitive last) {
  return first <= primitive && primitive <= last;
}

std::string cannot_apply(std::string_view name, std::span<const Numeric> operands) {
  std::vector<std::string> types;
  for (const Numeric& operand : operands) types.push_back(type_name(operand));
  return fmt::format("cannot apply `{}` to {}", name, join(types, " and "));
}

/// A constant exponent that is better written as a few products.
std::optional<int> small_exponent(const ir::Value& exponent) {
  constexpr double largest = 8;
  const double number = exponent.constant() ? exponent.constant()->as_float() : 0.5;
  const double least = is_float(exponent.element()) ? -2 : 0;
  return number == std::floor(number) && least <= number && number <= largest ? std::optional(int(number))
                                                                              : std::nullopt;
}

ir::Value integer_power(ir::Builder& builder, const ir::Value& base, int exponent) {
  const ir::Value one = ir::constant(base.element(), 1);
  if (exponent < 0) return integer_power(builder, builder.apply(Primitive::divide, {one, base}), -exponent);
  if (exponent < 2) return exponent == 0 ? one : base;
  const ir::Value half = integer_power(builder, base, exponent / 2);
  const ir::Value square = builder.apply(Primitive::multiply, {half, half});
  return exponent % 2 == 0 ? square : builder.apply(Primitive::multiply, {square, base});
}

ir::Value scalar_operation(Context& context, Primitive primitive, Element element,
                           const ir::Values& operands) {
  ir::Builder& builder = context.builder;
  const ir::Value& last = operands.back();
  const ir::Value zero = ir::constant(last.element(), 0);
  if (primitive == Primitive::power) {
    const auto exponent = small_exponent(last);
    if (exponent && !operands[0].constant()) return integer_power(builder, operands[0], *exponent);
    if (is_integer(element.type) && !element.is_typed()) {
      context.check_at_most(0, ir::Size(last),
                            {"an integer cannot be raised to the negative power ", ir::Size(last),
                             "; write the base as a float"});
    }
  }
  if ((primitive == Primitive::floor_divide || primitive == Primitive::modulo) && is_integer(element.type)) {
    context.check(builder.apply(Primitive::not_equal, {last, zero}), {"integer division by zero"});
  }
  return builder.apply(primitive, operands);
}

/// A comparison is a compile-time value only if it would be for any sizes, whatever the builder can prove.
bool is_compile_time(std::span<const Numeric> operands) {
  if (std::ranges::all_of(operands, &Numeric::is_compile_time)) return true;
  const auto is_size = [](const Numeric& operand) {
    return !operand.is_typed() && operand.value.is_scalar() && operand.value.element() == ElementType::i64;
  };
  return operands.size() == 2 && std::ranges::all_of(operands, is_size) &&
         (ir::Size(operands[0].value) - ir::Size(operands[1].value)).constant();
}

bool wraps(Primitive primitive, std::int64_t left, std::int64_t right) {
  std::int64_t result = 1;
  if (primitive == Primitive::add) return __builtin_add_overflow(left, right, &result);
  if (primitive == Primitive::subtract) return __builtin_sub_overflow(left, right, &result);
  if (primitive == Primitive::multiply) return __builtin_mul_overflow(left, right, &result);
  if (primitive != Primitive::power || (-1 <= left && left <= 1)) return false;
  for (std::int64_t k = 0; k < right; ++k) {
    if (__builtin_mul_overflow(result, left, &result)) return true;
  }
  return false;
}

/// Typed integers wrap on purpose, as in a hash. Untyped constants are meant as plain numbers.
void warn_if_wrapping(const Context& context, Primitive primitive, std::span<const Numeric> operands) {
  if (operands.size() != 2) return;
  const std::optional<Tensor> left = data_of(operands[0].value);
  const std::optional<Tensor> right = data_of(operands[1].value);
  if (!left || !right || (left->shape != right->shape && !left->shape.empty() && !right->shape.empty()))
    return;
  for (std::int64_t k = 0; k < (left->shape.empty() ? right : left)->count(); ++k) {
    const Scalar a = left->get(k % left->count());
    const Scalar b = right->get(k % right->count());
    if (!wraps(primitive, a.as_integer(), b.as_integer())) continue;
    const std::string_view symbol = primitive == Primitive::add        ? "+"
                                    : primitive == Primitive::subtract ? "-"
                                    : primitive == Primitive::multiply ? "*"
                                                                       : "**";
    return context.warn(
        fmt::format("the constant {} {} {} does not fit in i64, and wraps around", to_string(a), symbol,
                    to_string(b)),
        help(fmt::format("for a float write `{0}.0`, or to wrap on purpose `i64({0})`", to_string(a))));
  }
}

Value on_tensors(Context& context, Primitive primitive, std::span<const Numeric> given,
                 std::string_view name) {
  std::vector<Numeric> operands(given.begin(), given.end());
  const std::size_t first = primitive == Primitive::select ? 1 : 0;
  if (first == 1) operands[0] = as_bools(context, operands[0], fmt::format("the condition of `{}`", name));
  const std::span<const Numeric> values = std::span(operands).subspan(first);
  const bool rounds = is_between(primitive, Primitive::floor, Primitive::round);
  if (rounds && is_integer(operands[0].value.element())) return operands[0];

  const Element element = operand_element(context, primitive, values, name);
  if (!element.is_typed() && element.type == ElementType::i64) warn_if_wrapping(context, primitive, values);
  Numeric result{{}, element.typing};
  for (const Numeric& value : values) {
    meet(context, value, element);
    if (!element.is_typed() && !result.met && value.value.element() == element.type) result.met = value.met;
  }
  // Swapped operands are reported in the order written.
  const bool is_swapped = name == ">" || name == ">=";
  ir::Builder& builder = context.builder;
  result.value = builder.tabulate(broadcast_shape(context, operands, name), [&](const ir::Sizes& index) {
    ir::Values scalars;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const ir::Value scalar = read_broadcast(builder, operands[k].value, index);
      scalars.push_back(k < first ? scalar : builder.cast(scalar, element.type));
    }
    if (is_swapped) std::swap(scalars[0], scalars[1]);
    return scalar_operation(context, primitive, element, scalars);
  });
  if (result.value.element() != ElementType::boolean) return result;
  return Numeric{result.value, is_compile_time(operands) ? Typing::untyped : Typing::typed};
}

/// Whether `==` gives one bool for the whole value instead of working leaf by leaf.
bool is_compared_whole(const Value& value) {
  if (const Values* items = value.tuple()) return std::ranges::all_of(*items, is_compared_whole);
  const Numeric* number = value.numeric();
  if (number == nullptr) return value.aggregate() == nullptr;
  return number->value.is_scalar() && (!number->is_typed() || is_integer(number->value.element()));
}

/// Combines scalar bools, staying a compile-time value if one of them decides.
Value combine(Context& context, Operator op, const Value& left, const Value& right) {
  for (const Value* side : {&left, &right}) {
    const Numeric& flag = *side->numeric();
    if (flag.is_compile_time() && flag.value.constant()->as_bool() == (op == Operator::logical_or))
      return flag;
  }
  return apply_operator(context, op, left, right);
}

Value equal_whole(Context& context, const Value& left, const Value& right) {
  if (left.numeric() != nullptr && right.numeric() != nullptr)
    return apply_operator(context, Operator::equal, left, right);
  if (left.as<Element>() != nullptr && right.as<Element>() != nullptr) {
    return truth(left.as<Element>()->is_complex == right.as<Element>()->is_complex &&
                 final_type(context, *left.as<Element>()) == final_type(context, *right.as<Element>()));
  }
  if (left.tuple() == nullptr || right.tuple() == nullptr) return truth(same_constant(left, right));
  Value result = truth(left.tuple()->size() == right.tuple()->size());
  for (std::size_t k = 0; k < std::min(left.tuple()->size(), right.tuple()->size()); ++k) {
    result = combine(context, Operator::logical_and, result,
                     equal_whole(context, (*left.tuple())[k], (*right.tuple())[k]));
  }
  return result;
}

Value contains(Context& context, const Value& item, const Value& collection) {
  if (collection.tuple() == nullptr) {
    context.fail(fmt::format("`in` looks in a tuple, but was given {}", type_name(collection)),
                 help(collection.numeric() != nullptr ? "for a tensor, write `any(x == value)`" : ""));
  }
  Value result = truth(false);
  for (const Value& candidate : *collection.tuple()) {
    const Value same = apply_operator(context, Operator::equal, item, candidate);
    result =
        combine(context, Operator::logical_or, result, as_bools(context, same, "each comparison of `in`"));
  }
  return result;
}

Value logical(Context& context, Primitive primitive, std::span<const Value> operands, std::string_view name) {
  return zip_leaves(context, operands, name, [&](std::span<const Numeric> leaves) {
    std::vector<Numeric> flags;
    for (const Numeric& leaf : leaves)
      flags.push_back(as_bools(context, leaf, fmt::format("an operand of `{}`", name)));
    return on_tensors(context, primitive, flags, name);
  });
}

Primitive primitive_of(Operator op) {
  switch (op) {
    case Operator::add: return Primitive::add;
    case Operator::subtract: return Primitive::subtract;
    case Operator::multiply: return Primitive::multiply;
    case Operator::divide: return Primitive::divide;
    case Operator::floor_divide: return Primitive::floor_divide;
    case Operator::modulo: return Primitive::modulo;
    case Operator::power: return Primitive::power;
    case Operator::equal: return Primitive::equal;
    case Operator::not_equal: return Primitive::not_equal;
    case Operator::less:
    case Operator::greater: return Primitive::less;
    case Operator::less_equal:
    case Operator::greater_equal: return Primitive::less_equal;
    default: throw InternalError("this operator is not a primitive");
  }
}

}  // namespace

Element operand_element(Context& context, Primitive primitive, std::span<const Numeric> operands,
                        std::string_view name) {
  const std::optional<Element> common = common_element(operands);
  if (!common)
    context.fail(cannot_apply(name, operands),
                 cast_advice(operands.front().element(), operands.back().element()));
  const Element element = *common;
  const bool is_bool = element.type == ElementType::boolean;
  const auto refuse = [&](std::string_view advice) {
    context.fail(cannot_apply(name, operands), help(advice));
  };

  if (is_between(primitive, Primitive::divide, Primitive::erf)) {
    if (!element.is_typed() && !is_bool) return untyped_float;
    if (!is_float(element.type)) {
      refuse(primitive == Primitive::divide && !is_bool
                 ? "`/` is true division: cast with `f32(x)`, or round down with `//`"
                 : "it takes floats: cast with `f32(x)`");
    }
  } else if (is_between(primitive, Primitive::add, Primitive::sign)) {
    if (is_bool) refuse("cast a bool with `f32(x)` or `i64(x)`, or use `and`, `or` and `not`");
    if (primitive == Primitive::power && !element.is_typed()) {
      const ir::Value& exponent = operands[1].value;
      const bool is_count = exponent.is_scalar() && exponent.element() == ElementType::i64;
      const auto proves = [&](int sign) {
        return is_count && context.builder.proves_non_negative(ir::Size(exponent) * sign);
      };
      if (!proves(1) && (proves(-1) || element.typing == Typing::adaptable)) return untyped_float;
    }
  } else if (is_between(primitive, Primitive::bit_and, Primitive::shift_right)) {
    if (element.typing == Typing::adaptable) return {ElementType::i64, Typing::untyped};
    if (is_float(element.type) || (is_bool && primitive >= Primitive::shift_left))
      refuse("it takes integers: cast with `i64(x)`");
  }
  return element;
}

ir::Sizes broadcast_shape(const Context& context, std::span<const Numeric> operands, std::string_view name) {
  ir::Sizes result;
  for (const Numeric& operand : operands) {
    const ir::Sizes& shape = operand.shape();
    if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      ir::Size& size = result[result.size() - shape.size() + axis];
      if (size == 1) size = shape[axis];
      if (shape[axis] == 1 || shape[axis] == size) continue;
      const bool is_symbolic = !size.constant() || !shape[axis].constant();
      context.fail(fmt::format("{}: {} is not {}", cannot_apply(name, operands), to_string(size),
                               to_string(shape[axis])),
                   help(is_symbolic ? "shapes line up from the last axis and must agree for all sizes; only "
                                      "a constant 1 stretches"
                                    : "shapes line up from the last axis, and only a size of 1 stretches"));
    }
  }
  return result;
}

bool broadcasts_to(const ir::Sizes& shape, const ir::Sizes& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(),
                    [](const ir::Size& size, const ir::Size& wanted) { return size == 1 || size == wanted; });
}

ir::Value read_broadcast(ir::Builder& builder, const ir::Value& tensor, const ir::Sizes& index) {
  if (tensor.is_scalar()) return tensor;
  const ir::Sizes& shape = tensor.type().shape;
  ir::Sizes own(index.end() - std::ssize(shape), index.end());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return builder.read(tensor, std::move(own));
}

Value apply_primitive(Context& context, Primitive primitive, std::span<const Value> operands,
                      std::string_view name) {
  return zip_leaves(
      context, operands, name,
      [&](std::span<const Numeric> leaves) { return on_tensors(context, primitive, leaves, name); },
      [&](std::span<const Value> tensors) { return apply_to_complex(context, primitive, tensors, name); });
}

Value apply_operator(Context& context, Operator op, const Value& left, const Value& right) {
  const std::array operands{left, right};
  const auto negated_if = [&](bool negated, const Value& value) {
    return negated ? apply_operator(context, Operator::logical_not, value) : value;
  };
  if (op == Operator::logical_and) return logical(context, Primitive::bit_and, operands, "and");
  if (op == Operator::logical_or) return logical(context, Primitive::bit_or, operands, "or");
  if (op == Operator::in || op == Operator::not_in)
    return negated_if(op == Operator::not_in, contains(context, left, right));
  if ((op == Operator::equal || op == Operator::not_equal) && (!left.numeric() || !right.numeric())) {
    const bool has_none = left.as<None>() != nullptr || right.as<None>() != nullptr;
    if (has_none || (is_compared_whole(left) && is_compared_whole(right))) {
      return negated_if(op == Operator::not_equal, equal_whole(context, left, right));
    }
  }
  return apply_primitive(context, primitive_of(op), operands, spelling(op));
}

Value apply_operator(Context& context, Operator op, const Value& operand) {
  if (op == Operator::logical_not) return logical(context, Primitive::bit_not, {&operand, 1}, "not");
  return apply_primitive(context, Primitive::negate, {&operand, 1}, "-");
}

Value cast_leaves(Context& context, const Value& value, Element target) {
  const Element part{target.type, target.typing};
  const auto on_real = [&](std::span<const Numeric> leaves) {
    const Value converted = cast(context, leaves[0], part);
    return target.is_complex ? as_complex(context, converted) : converted;
  };
  return zip_leaves(context, {&value, 1}, name_of(target.type), on_real, [&](std::span<const Value> tensors) {
    if (!target.is_complex) {
      context.fail(fmt::format("cannot cast {} to {}", type_name(tensors[0]), type_name(target)),
                   help("take `real(z)`, `imag(z)` or `abs(z)`, or compare it with 0"));
    }
    return map_leaves(tensors[0], [&](const Numeric& leaf) { return cast(context, leaf, part); });
  });
}

}  // namespace tdl::frontend
