#include "ir/division.h"

#include <algorithm>

#include "ir/prover.h"

namespace tdl::ir {

bool may_divide_by_zero(const Size& size) {
  for (const Size::Term& term : size.terms()) {
    for (const Size::Factor& atom : term.factors) {
      const bool divides = atom->kind == Atom::Kind::floor_divide && !atom->right.constant();
      if ((divides && !proves_non_negative(atom->right - 1)) || may_divide_by_zero(atom->left) ||
          may_divide_by_zero(atom->right))
        return true;
    }
  }
  return false;
}

bool may_divide_by_zero(const Value& value) {
  return value.op()->kind == Kind::size && may_divide_by_zero(value.op()->sizes[0]);
}

bool may_divide_by_zero(const Operation& primitive) {
  const Value& last = primitive.operands.back();
  const bool divides =
      primitive.primitive() == Primitive::floor_divide || primitive.primitive() == Primitive::modulo;
  return (divides && is_integer(last.element()) && !last.constant()) ||
         std::ranges::any_of(primitive.operands,
                             [](const Value& operand) { return may_divide_by_zero(operand); });
}

}  // namespace tdl::ir
