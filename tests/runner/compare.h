#pragma once
#include "base/structure.h"

namespace tdl::testing {

/// Whether `actual` is what a literal says: floats to 1e-5 relative, or 1e-9 in f64, and all else exactly.
bool matches(const Tree& actual, const Tree& literal);

}  // namespace tdl::testing
