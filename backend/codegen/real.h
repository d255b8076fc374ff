// Arithmetic that emits LLVM, so that a function can be written as a formula.
#pragma once
#include <numbers>
#include <utility>

#include "backend/codegen/arithmetic.h"

namespace tdl::codegen {

/// An f64, or a vector of them, in the function that is being written; or a bool from comparing two.
struct Real {
  llvm::IRBuilder<>* builder;
  llvm::Value* value;

  llvm::Type* type() const { return value->getType()->getWithNewType(builder->getDoubleTy()); }
  Real of(llvm::Value* other) const { return {builder, other}; }
  Real of(double number) const { return of(llvm::ConstantFP::get(type(), number)); }
  Real of(Real other) const { return other; }
  Real apply(ir::Primitive primitive) const { return apply(primitive, *this); }
  Real apply(ir::Primitive primitive, Real other) const {
    return of(Arithmetic(*builder, true).apply(primitive, {value, other.value}, ElementType::f64));
  }
  llvm::Value* bits() const {
    return builder->CreateBitCast(value, value->getType()->getWithNewType(builder->getInt64Ty()));
  }
  llvm::Value* exponent_field() const { return builder->CreateAnd(builder->CreateLShr(bits(), 52), 0x7FF); }

  Real operator+(auto other) const { return apply(ir::Primitive::add, of(other)); }
  Real operator-(auto other) const { return apply(ir::Primitive::subtract, of(other)); }
  Real operator*(auto other) const { return apply(ir::Primitive::multiply, of(other)); }
  Real operator/(auto other) const { return apply(ir::Primitive::divide, of(other)); }
  Real operator-() const { return apply(ir::Primitive::negate); }
  Real operator<(auto other) const { return apply(ir::Primitive::less, of(other)); }
  Real operator>(auto other) const { return of(other) < *this; }
  Real equals(auto other) const { return apply(ir::Primitive::equal, of(other)); }
  Real operator&(Real other) const { return of(builder->CreateAnd(value, other.value)); }
  Real operator|(Real other) const { return of(builder->CreateOr(value, other.value)); }
  Real operator!() const { return of(builder->CreateNot(value)); }
};

Real where(Real condition, auto if_true, auto if_false) {
  return condition.of(condition.builder->CreateSelect(condition.value, condition.of(if_true).value,
                                                      condition.of(if_false).value));
}
inline Real fma(Real a, Real b, Real c) {
  return a.of(Arithmetic(*a.builder, true).multiply_add(a.value, b.value, c.value));
}
inline Real abs(Real x) { return x.apply(ir::Primitive::abs); }
inline Real sqrt(Real x) { return x.apply(ir::Primitive::sqrt); }
inline Real exp(Real x) { return x.apply(ir::Primitive::exp); }
inline Real log(Real x) { return x.apply(ir::Primitive::log); }
inline Real log1p(Real x) { return x.apply(ir::Primitive::log1p); }
inline Real is_whole(Real x) { return x.apply(ir::Primitive::floor).equals(x); }
inline Real is_negative(Real x) { return x.of(x.builder->CreateIsNeg(x.bits())); }
inline Real with_sign(Real x, Real sign) { return x.of(x.builder->CreateCopySign(x.value, sign.value)); }

/// The first `count` terms of a power series in `z`.
inline Real series(Real z, int count, double (*coefficient)(int)) {
  Real sum = z.of(coefficient(count - 1));
  for (int k = count - 1; k-- > 0;) sum = fma(sum, z, z.of(coefficient(k)));
  return sum;
}

inline double alternating(int k) { return k % 2 == 0 ? 1 : -1; }

/// `x` is 2 ** first * second, and `second` is between the roots of a half and of 2.
inline std::pair<Real, Real> split(Real x) {
  llvm::IRBuilder<>& builder = *x.builder;
  const Real is_subnormal = x < 0x1p-1022;
  llvm::Value* bits = where(is_subnormal, x * 0x1p64, x).bits();
  llvm::Value* exponent =
      builder.CreateAShr(builder.CreateSub(bits, x.of(std::numbers::sqrt2 / 2).bits()), 52);
  return {x.of(builder.CreateSIToFP(exponent, x.type())) - where(is_subnormal, 64.0, 0.0),
          x.of(builder.CreateBitCast(builder.CreateSub(bits, builder.CreateShl(exponent, 52)), x.type()))};
}

}  // namespace tdl::codegen
