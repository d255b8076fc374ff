#pragma once
#include <string>

#include "frontend/elaborate/value.h"

namespace tdl::frontend {

/// As the user would write it, with their names for sizes: `f32[B, 784]`, `Linear<3, 2>[L]`, `(i64, bool)`.
/// A value that has no such spelling is described: `a function`, `untyped float[3]`.
std::string type_name(const Value& value);
std::string type_name(Element element);

/// A compile-time value as a literal; any other by its type.
std::string spell(const Value& value);

/// `[B, 784]`, or nothing for a scalar.
std::string shape_text(const ir::Sizes& shape);

}  // namespace tdl::frontend
