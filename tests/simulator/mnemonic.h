// How an instruction's text selects its handler. Each family takes the modifiers that it implements, and the
// parser refuses an instruction that has any left.
#pragma once
#include <algorithm>
#include <initializer_list>

#include "tests/simulator/code.h"

namespace tdl::simulator {

struct Type {
  char kind = 0;  // b, u, s, f, or p for a predicate; 0 for no type
  int bits = 0;

  static Type named(std::string_view name);
};

struct Mnemonic {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  /// How many registers the first operand has, if it is a vector or `d|p`; else 1.
  int destinations = 1;

  bool take(std::string_view modifier) { return std::erase(modifiers, modifier) != 0; }

  /// The position in `choices` of the one that is present, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices) {
    const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return take(choice); });
    return found == choices.end() ? -1 : static_cast<int>(found - choices.begin());
  }

  /// The last modifier, if it is a type.
  Type take_type() {
    const Type type = modifiers.empty() ? Type{} : Type::named(modifiers.back());
    if (type.kind != 0) modifiers.pop_back();
    return type;
  }
};

/// Each returns null for an instruction that is not its own, and may set `space` and `mode`.
Handler select_arithmetic(Mnemonic& mnemonic, Instruction& instruction);
Handler select_access(Mnemonic& mnemonic, Instruction& instruction);
Handler select_collective(Mnemonic& mnemonic, Instruction& instruction);

/// Calls `select` with a value of the C++ type that stands for `type`.
template <typename Select>
Handler with_integer(Type type, Select select) {
  if (type.kind == 'f' || type.kind == 'p') return nullptr;
  const bool is_signed = type.kind == 's';
  switch (type.bits) {
    case 8: return is_signed ? select(std::int8_t{}) : select(std::uint8_t{});
    case 16: return is_signed ? select(std::int16_t{}) : select(std::uint16_t{});
    case 32: return is_signed ? select(std::int32_t{}) : select(std::uint32_t{});
    case 64: return is_signed ? select(std::int64_t{}) : select(std::uint64_t{});
    default: return nullptr;
  }
}

template <typename Select>
Handler with_number(Type type, Select select) {
  if (type.kind != 'f') return with_integer(type, select);
  return type.bits == 32 ? select(float{}) : select(double{});
}

}  // namespace tdl::simulator
