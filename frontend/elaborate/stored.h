// Values read from data files, and their conversion to declared types.
#pragma once
#include "frontend/elaborate/type.h"

namespace tdl::frontend {

Value stored_value(Context& context, const Tree& tree);
bool is_stored(const Value& value);

/// Picks, stacks and converts the entries of `value` that `type` asks for. Shapes are left to the caller.
/// `name` is what the data is for.
Value convert_stored(Context& context, const Type& type, const Value& value, const std::string& name);

}  // namespace tdl::frontend
