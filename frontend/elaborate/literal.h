#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// The value of `text`, if it is a literal as `parse_literal` defines one.
std::optional<Value> literal_value(Context& context, const std::string& text);

}  // namespace tdl::frontend
