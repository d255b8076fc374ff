// Integer division by zero gives 0 in the IR, but the prover assumes that a divisor is not zero, and printed
// source fails on one that is. So such a division stays under whatever guards it.
#pragma once
#include "ir/operation.h"

namespace tdl::ir {

bool may_divide_by_zero(const Size& size);
/// Of a floating size. Any other value is an operation's concern.
bool may_divide_by_zero(const Value& value);
/// Of a primitive and its operands.
bool may_divide_by_zero(const Operation& primitive);

}  // namespace tdl::ir
