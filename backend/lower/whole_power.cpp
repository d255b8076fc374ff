#include "backend/lower/whole_power.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tdl::schedule {
namespace {

using ir::Primitive;
using loops::Id;

/// Squaring loses up to half a unit in the last place of an f64 for each factor.
constexpr double largest_exponent = 1024;

}  // namespace

bool is_whole(const ir::Value& value) {
  if (!is_float(value.element())) return true;
  if (const auto number = value.constant()) return number->as_float() == std::floor(number->as_float());
  constexpr std::array keep_whole{Primitive::cast, Primitive::negate, Primitive::add, Primitive::subtract};
  return value.op()->kind == ir::Kind::primitive &&
         std::ranges::count(keep_whole, value.op()->primitive()) > 0 &&
         (value.op()->operands.size() == 1 || value.op()->operands[1].constant()) &&
         std::ranges::all_of(value.op()->operands, is_whole);
}

Id whole_power(loops::Builder& code, Id base, Id exponent) {
  const auto number = [&](double value) {
    return code.constant(Scalar::from_float(ElementType::f64, value));
  };
  const int lanes = std::max(code.lanes(base), code.lanes(exponent));
  const Id x = code.cast(base, ElementType::f64);
  const Id n = code.cast(exponent, ElementType::f64);
  const Id magnitude = code.apply(Primitive::abs, {n});
  const Id is_large = code.apply(Primitive::less, {number(largest_exponent), magnitude});
  const Id is_negative = code.apply(Primitive::less, {n, number(0)});
  const Id factor = code.variable(code.widen(x, lanes));
  code.branch(code.any_lane(is_negative), [&] {
    code.set(factor,
             code.apply(Primitive::select, {is_negative, code.apply(Primitive::divide, {number(1), x}), x}));
  });
  const Id product = code.variable(code.widen(number(1), lanes));
  const Id left = code.variable(code.apply(Primitive::select, {is_large, number(0), magnitude}));
  code.repeat([&] {
    const Id bits = code.get(left);
    code.emit(
        {loops::Opcode::leave,
         {code.apply(Primitive::bit_not, {code.any_lane(code.apply(Primitive::less, {number(0), bits}))})}});
    const Id half = code.apply(Primitive::multiply, {bits, number(0.5)});
    const Id rest = code.apply(Primitive::floor, {half});
    const Id square = code.get(factor);
    const Id so_far = code.get(product);
    code.set(product,
             code.apply(Primitive::select, {code.apply(Primitive::less, {rest, half}),
                                            code.apply(Primitive::multiply, {so_far, square}), so_far}));
    code.set(factor, code.apply(Primitive::multiply, {square, square}));
    code.set(left, rest);
  });
  const Id result = code.variable(code.cast(code.get(product), code.type(base).element));
  code.branch(code.any_lane(is_large), [&] {
    code.set(result, code.apply(Primitive::select, {is_large, code.apply(Primitive::power, {base, exponent}),
                                                    code.get(result)}));
  });
  return code.get(result);
}

}  // namespace tdl::schedule
