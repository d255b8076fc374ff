#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Throws an InternalError that names the first broken rule of ir/operation.h: a value used out of scope, an
/// operation that stands twice, a wrong type, or an accumulator or effect where none may be.
void verify(const Function& function);

}  // namespace tdl::ir
