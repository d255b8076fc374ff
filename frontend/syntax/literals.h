#pragma once
#include <string>

#include "base/diagnostic.h"
#include "base/scalar.h"

namespace tdl::frontend::syntax {

/// The values of the literals at `location`. The lowest i64 can only be written negated.
Scalar integer_literal(const Location& location, bool is_negated);
Scalar float_literal(const Location& location);
std::string string_literal(const Location& location);

}  // namespace tdl::frontend::syntax
