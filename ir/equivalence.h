#pragma once
#include "ir/operation.h"

namespace tdl::ir {

/// Whether two operations compute the same from the same outer values, whatever their inner names.
bool equivalent(const Operation& left, const Operation& right);

/// Equal for equivalent operations.
std::size_t equivalence_hash(const Operation& operation);

}  // namespace tdl::ir
