#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> named;
};

/// Calls a function, whose body is elaborated in place, or a struct's constructor, or a cast.
Value call(Context& context, const Value& callee, Arguments arguments);

/// A parameter's default, unless it has none or that uses a name that the current frame lacks so far.
std::optional<Value> early_default(Context& context, const syntax::Parameter& parameter);

}  // namespace tdl::frontend
