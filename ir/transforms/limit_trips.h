#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Shortens to 2^60 trips a reduction or accumulation whose length is data, and which an index check may end:
///
///     sum(x[k] for k in 0..i64(inf))
///
/// No such loop ever finishes, but counting its tiles would wrap, and it would be skipped with no error.
Function limit_trips(const Function& function);

}  // namespace tdl::ir
