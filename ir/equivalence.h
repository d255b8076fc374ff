#pragma once
#include "ir/operation.h"

namespace tdl::ir {

/// Whether two operations compute the same from the same outer values, whatever their inner names.
bool equivalent(const Operation& left, const Operation& right);

/// Equal for equivalent operations.
std::size_t equivalence_hash(const Operation& operation);

/// A hash of the operations' kinds, constants and nesting, which a copy shares and a change seldom does.
std::size_t outline_of(const Region& body);

}  // namespace tdl::ir
