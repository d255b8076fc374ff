#include "backend/cuda/ptx/facts.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/ptx/intrinsic.h"

namespace tdl::cuda {
namespace {

using ir::Primitive;
using loops::Instruction;
using loops::Opcode;

constexpr int widest_access = 16;
constexpr double most_threads = 1024;

Facts of_primitive(Primitive primitive, const Facts& a, const Facts& b) {
  const int common = std::min(a.alignment, b.alignment);
  switch (primitive) {
    case Primitive::add: return {common, a.least + b.least, a.greatest + b.greatest};
    case Primitive::subtract: return {common, a.least - b.greatest, a.greatest - b.least};
    case Primitive::multiply: {
      const int alignment = std::min(a.alignment * b.alignment, widest_access);
      if (!a.fits_32_bits() || !b.fits_32_bits()) return {alignment};
      const auto [least, greatest] = std::minmax(
          {a.least * b.least, a.least * b.greatest, a.greatest * b.least, a.greatest * b.greatest});
      return {alignment, least, greatest};
    }
    case Primitive::floor_divide:
      if (b.least < 1 || b.least != b.greatest) return {};
      return {1, std::floor(a.least / b.least), std::floor(a.greatest / b.least)};
    case Primitive::minimum: return {common, std::min(a.least, b.least), std::min(a.greatest, b.greatest)};
    case Primitive::maximum: return {common, std::max(a.least, b.least), std::max(a.greatest, b.greatest)};
    case Primitive::select: return {common, std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
    case Primitive::bit_and: return b.least < 0 ? Facts{} : Facts{1, 0, b.greatest};
    default: return {};
  }
}

Facts of_i64(const Instruction& instruction, loops::Type type, const std::vector<Facts>& known) {
  const auto operand = [&](std::size_t from_end) {
    const std::vector<loops::Id>& operands = instruction.operands;
    return known[operands[operands.size() - 1 - std::min(from_end, operands.size() - 1)]];
  };
  switch (instruction.opcode) {
    case Opcode::constant: {
      const std::int64_t number = std::get<Scalar>(instruction.attribute).bits();
      const int alignment = 1 << std::countr_zero(static_cast<std::uint64_t>(number) | widest_access);
      return {alignment, static_cast<double>(number), static_cast<double>(number)};
    }
    case Opcode::primitive:
      return of_primitive(std::get<Primitive>(instruction.attribute), operand(1), operand(0));
    case Opcode::lane_numbers: return {1, 0, type.lanes - 1.0};
    case Opcode::splat: return operand(0);
    case Opcode::loop: return {1, 0, std::max(operand(0).greatest - 1, 0.0)};
    case Opcode::intrinsic: break;
    default: return {};
  }
  switch (static_cast<Intrinsic>(instruction.number)) {
    case Intrinsic::thread: return {1, 0, most_threads - 1};
    case Intrinsic::quotient:
      return {1, 0, std::floor(std::abs(operand(1).greatest) / std::max(operand(0).least, 1.0))};
    case Intrinsic::remainder:
    case Intrinsic::below: return {1, 0, std::max(operand(0).greatest - 1, 0.0)};
    default: return {};
  }
}

}  // namespace

std::vector<Facts> find_facts(const loops::Kernel& kernel) {
  std::vector<Facts> known(kernel.types.size());
  loops::walk(kernel.body, [&](const Instruction& instruction) {
    if (instruction.result == loops::no_id) return;
    const loops::Type type = kernel.types[instruction.result];
    const Opcode opcode = instruction.opcode;
    Facts& facts = known[instruction.result];
    if (opcode == Opcode::offset) {
      const int step = known[instruction.operands[1]].alignment * static_cast<int>(byte_size(type.element));
      facts.alignment = std::min(known[instruction.operands[0]].alignment, step);
    } else if (type.is_pointer) {
      if (opcode == Opcode::argument || opcode == Opcode::allocate || opcode == Opcode::call ||
          opcode == Opcode::intrinsic)
        facts.alignment = widest_access;
    } else if (type.element == ElementType::i64) {
      facts = of_i64(instruction, type, known);
      // What may have wrapped has no range, but a minimum or maximum keeps the end that it has.
      const auto* primitive = std::get_if<Primitive>(&instruction.attribute);
      const bool may_wrap =
          primitive != nullptr && *primitive != Primitive::minimum && *primitive != Primitive::maximum;
      if (may_wrap && (facts.least < -0x1p52 || facts.greatest > 0x1p52)) facts = {facts.alignment};
    }
  });
  return known;
}

bool can_narrow(const Instruction& instruction, const loops::Kernel& kernel,
                const std::vector<Facts>& facts) {
  const auto* primitive = std::get_if<Primitive>(&instruction.attribute);
  const auto which = static_cast<Intrinsic>(instruction.number);
  const bool is_arithmetic = primitive != nullptr
                                 ? *primitive != Primitive::select
                                 : instruction.opcode == Opcode::intrinsic &&
                                       (which == Intrinsic::quotient || which == Intrinsic::remainder);
  const auto fits = [&](loops::Id value) {
    return kernel.types[value].element == ElementType::i64 && facts[value].fits_32_bits();
  };
  if (!is_arithmetic || !std::ranges::all_of(instruction.operands, fits)) return false;
  return fits(instruction.result) || (primitive != nullptr && ir::is_comparison(*primitive));
}

}  // namespace tdl::cuda
