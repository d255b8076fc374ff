// The rarer functions, in f64 from the inline ones of backend/codegen/math.cpp. For f32 that result is
// rounded.
#include "backend/cuda/ptx/libm.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "backend/codegen/composed_math.h"
#include "base/diagnostic.h"

namespace tdl::cuda {
namespace {

using codegen::alternating;
using codegen::Real;
using ir::Primitive;
using llvm::Value;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The bits of 2 / pi, from 64 places before the point.
constexpr std::uint64_t two_over_pi[] = {0,
                                         0xA2F9836E4E441529,
                                         0xFC2757D1F534DDC0,
                                         0xDB6295993C439041,
                                         0xFE5163ABDEBBC561,
                                         0xB7246E3A424DD2E0,
                                         0x06492EEA09D1921C,
                                         0xFE1DEB1CB129A73E,
                                         0xE88235F52EBB4484,
                                         0xE99C7026B45F7E41,
                                         0x3991D639835339F4,
                                         0x9C845F8BBDF9283B,
                                         0x1FF897FFDE05980F,
                                         0xEF2F118B5A0A6D1F,
                                         0x6D367ECF27CB09B7,
                                         0x4F463F669E5FEA2D,
                                         0x7527BAC7EBE5F17B,
                                         0x3D0739F78A5292EA,
                                         0x6BFB5FB11F8D5D08,
                                         0x56033046FC7B6BAB};

Real log2(Real x) {
  const auto [exponent, mantissa] = split(x);
  return where((x > 0.0) & (x < infinity), fma(log(mantissa), x.of(std::numbers::log2e), exponent), log(x));
}

Real sinh_or_cosh(Real x, bool is_cosh) {
  const Real grown = abs(x).apply(Primitive::expm1);
  const Real near =
      is_cosh ? grown * grown / ((grown + 1.0) * 2.0) + 1.0 : (grown + grown / (grown + 1.0)) * 0.5;
  const Real root = exp(abs(x) * 0.5);  // exp itself overflows too early
  const Real magnitude = where(abs(x) < 22.0, near, root * 0.5 * root);
  return is_cosh ? magnitude : with_sign(magnitude, x);
}

Real asinh(Real x) {
  const Real a = abs(x);
  return with_sign(
      where(a < 0x1p28, log1p(a + a * a / (sqrt(a * a + 1.0) + 1.0)), log(a) + std::numbers::ln2), x);
}

Real acosh(Real x) {
  const Real t = x - 1.0;
  return where(x < 1.0, not_a_number,
               where(x < 0x1p28, log1p(t + sqrt(t * (t + 2.0))), log(x) + std::numbers::ln2));
}

/// For `x` of at least 2 ** 14: multiplies it by just those bits of 2 / pi that matter modulo 4.
Real huge_sin_or_cos(Real x, bool is_cos) {
  llvm::IRBuilder<>& ir = *x.builder;
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  llvm::Constant* words = llvm::ConstantDataArray::get(ir.getContext(), two_over_pi);
  Value* table = module.getOrInsertGlobal("two_over_pi", words->getType(), [&] {
    return new llvm::GlobalVariable(module, words->getType(), true, llvm::GlobalValue::InternalLinkage, words,
                                    "two_over_pi", nullptr, llvm::GlobalValue::NotThreadLocal, 1);
  });
  Value* first = ir.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, x.exponent_field(), ir.getInt64(1013));
  Value* mantissa = ir.CreateOr(ir.CreateAnd(x.bits(), (1ULL << 52) - 1), 1ULL << 52);
  const auto word = [&](std::uint64_t k) {
    return ir.CreateLoad(
        ir.getInt64Ty(),
        ir.CreateGEP(ir.getInt64Ty(), table, ir.CreateAdd(ir.CreateLShr(first, 6), ir.getInt64(k))));
  };
  const auto joined = [&](Value* high, Value* low, Value* shift) {
    return ir.CreateIntrinsic(llvm::Intrinsic::fshl, {ir.getInt64Ty()}, {high, low, shift});
  };
  const auto window = [&](std::uint64_t k) {
    Value* high = word(k);
    return joined(high, word(k + 1), first);
  };
  const auto upper_product = [&](Value* factor) {
    Value* wide = ir.CreateZExt(factor, ir.getInt128Ty());
    return ir.CreateTrunc(ir.CreateLShr(ir.CreateMul(wide, ir.CreateZExt(mantissa, ir.getInt128Ty())), 64),
                          ir.getInt64Ty());
  };
  Value* middle = window(1);
  Value* carried = upper_product(window(2));
  Value* low = ir.CreateAdd(ir.CreateMul(mantissa, middle), carried);
  Value* high = ir.CreateMul(mantissa, window(0));
  high = ir.CreateAdd(high, upper_product(middle));
  high = ir.CreateAdd(high, ir.CreateZExt(ir.CreateICmpULT(low, carried), ir.getInt64Ty()));
  Value* quadrant =
      ir.CreateLShr(ir.CreateAdd(high, ir.getInt64((1ULL << 61) + (is_cos ? 1ULL << 62 : 0))), 62);
  const Real coarse = x.of(ir.CreateSIToFP(joined(high, low, ir.getInt64(2)), ir.getDoubleTy()));
  const Real r = fma(x.of(ir.CreateUIToFP(ir.CreateShl(low, 2), ir.getDoubleTy())), x.of(0x1p-64), coarse) *
                 (pi * 0x1p-65);

  const Real odd = r * series(r * r, 10, [](int k) { return alternating(k) / std::tgamma(2 * k + 2); });
  const Real even = series(r * r, 10, [](int k) { return alternating(k) / std::tgamma(2 * k + 1); });
  const auto has_bit = [&](std::uint64_t bit) {
    return x.of(ir.CreateIsNotNull(ir.CreateAnd(quadrant, bit)));
  };
  Real result = where(has_bit(1), even, odd);
  result = where(has_bit(2), -result, result);
  return where(abs(x) < infinity, is_cos ? result : where(is_negative(x), -result, result), not_a_number);
}

/// Each trip takes away a multiple of the divisor, exactly, and about 50 bits of the quotient with it.
Real remainder(Real x, Real y) {
  llvm::IRBuilder<>& ir = *x.builder;
  const Real divisor = abs(y);
  const Real start = where((abs(x) < infinity) & (divisor > 0.0), abs(x), not_a_number);
  llvm::BasicBlock* before = ir.GetInsertBlock();
  const auto new_block = [&] { return llvm::BasicBlock::Create(ir.getContext(), "", before->getParent()); };
  llvm::BasicBlock* test = new_block();
  llvm::BasicBlock* trip = new_block();
  llvm::BasicBlock* after = new_block();
  ir.CreateBr(test);
  ir.SetInsertPoint(test);
  llvm::PHINode* carried = ir.CreatePHI(ir.getDoubleTy(), 2);
  const Real left = x.of(carried);
  ir.CreateCondBr(ir.CreateFCmpOGE(abs(left).value, divisor.value), trip, after);

  ir.SetInsertPoint(trip);
  Value* reach = ir.CreateAdd(divisor.exponent_field(), ir.getInt64(50));
  Value* gap = ir.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, left.exponent_field(), reach);
  const Real scale = x.of(ir.CreateBitCast(
      ir.CreateAdd(ir.CreateShl(ir.CreateLShr(gap, 1), 52), x.of(1.0).bits()), ir.getDoubleTy()));
  const Real step = divisor * scale * scale;
  const Real quotient = x.of(ir.CreateUnaryIntrinsic(llvm::Intrinsic::trunc, (left / step).value));
  carried->addIncoming(start.value, before);
  carried->addIncoming(fma(-quotient, step, left).value, trip);
  ir.CreateBr(test);

  ir.SetInsertPoint(after);
  return with_sign(where(left < 0.0, left + divisor, left), x);
}

Real compute(llvm::StringRef name, Real x, Real y, bool is_single) {
  if (codegen::is_composed(name)) return codegen::composed(name, x, y, is_single);
  if (name == "log2") return log2(x);
  if (name == "sin" || name == "cos") return huge_sin_or_cos(x, name == "cos");
  if (name == "tan") return x.apply(Primitive::sin) / x.apply(Primitive::cos);
  if (name == "sinh" || name == "cosh") return sinh_or_cosh(x, name == "cosh");
  if (name == "asinh") return asinh(x);
  if (name == "acosh") return acosh(x);
  if (name == "atanh") return with_sign(log1p(abs(x) * 2.0 / (-abs(x) + 1.0)) * 0.5, x);
  ensure(name == "fmod", "device code calls a function that it lacks");
  return remainder(x, y);
}

void define(llvm::Function& function) {
  llvm::Type* type = function.getReturnType();
  const std::string name = function.getName().drop_back(type->isFloatTy() ? 1 : 0).str();
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(function.getContext(), "", &function));
  const Real x{&ir, ir.CreateFPExt(function.arg_begin(), ir.getDoubleTy())};
  const Real y{&ir, ir.CreateFPExt(function.arg_end() - 1, ir.getDoubleTy())};
  ir.CreateRet(ir.CreateFPTrunc(compute(name, x, y, type->isFloatTy()).value, type));
  // Under its own name, LLVM would rewrite it into calls of the rest of the library.
  function.setName("tdl_" + function.getName().str());
  function.setLinkage(llvm::GlobalValue::InternalLinkage);
}

/// NVPTX computes `frem` as `x - trunc(x / y) * y`.
void replace_remainders(llvm::Module& module) {
  std::vector<llvm::Instruction*> remainders;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (instruction.getOpcode() == llvm::Instruction::FRem) remainders.push_back(&instruction);
    }
  }
  for (llvm::Instruction* instruction : remainders) {
    llvm::IRBuilder<> ir(instruction);
    instruction->replaceAllUsesWith(codegen::Arithmetic(ir, true).call_libm(
        "fmod", {instruction->getOperand(0), instruction->getOperand(1)}));
    instruction->eraseFromParent();
  }
}

}  // namespace

void define_libm(llvm::Module& module) {
  replace_remainders(module);
  // A definition may declare more, which come later in the list.
  for (llvm::Function& function : module) {
    if (function.isDeclaration() && !function.isIntrinsic()) define(function);
  }
}

}  // namespace tdl::cuda
