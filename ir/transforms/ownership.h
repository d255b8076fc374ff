#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Inserts a `copy` wherever an operation could not otherwise overwrite the tensor that it consumes. It runs
/// last: no pass may move or merge operations after it.
///
/// A `reshape` or `barrier` shares its operand's storage. The function's parameters and `data` are read-only.
/// Any other tensor is *owned* by the region that defines it, as a loop's body owns its carried values (a
/// `while`'s condition only reads them). The branches of an `if`, and the body of an `accumulate` with no
/// indices, run at most once, so they also own whatever the region around them owns and never uses again.
///
/// Afterwards, each tensor that an operation consumes, and each that a loop's body or a branch yields, is
/// owned by that region. Its storage is reached by no other operand or result, by nothing inside that
/// operation, and by nothing after it. So the result of a loop or an `if` is never shared, but it may be any
/// storage that went in: a body may swap its carried tensors, and a branch may yield an outer one. What a
/// `map` or the function itself yields is only read, and may be anything.
Function insert_copies(const Function& function);

/// The tensor whose storage `tensor` shares.
Value storage_of(Value tensor);

}  // namespace tdl::ir
