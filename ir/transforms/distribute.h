#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Splits a rectangular nest whose body holds other nests into flat ones, each over only the indices that it
/// depends on. That exposes a matrix product however it was nested, and an accumulation's terms. It declines
/// where nothing would gain, or a temporary would dwarf the nest's inputs and outputs.
Function distribute(const Function& function);

using NestTest = bool (*)(const Operation& nest);

/// The same, and also splits the nests that pass the test.
Function distribute_where(const Function& function, NestTest is_in_the_way);

}  // namespace tdl::ir
