// What the standard library is written on. Only the library can name a built-in.
#pragma once
#include <span>

#include "frontend/elaborate/calls.h"

namespace tdl::frontend {

struct BuiltinFunction {
  std::string_view name;
  Value (*run)(Context& context, Arguments& arguments);
};

const BuiltinFunction* find_builtin(std::string_view name);

// Each group has a file of its own.
std::span<const BuiltinFunction> value_builtins();
std::span<const BuiltinFunction> derivative_builtins();
std::span<const BuiltinFunction> effect_builtins();

}  // namespace tdl::frontend
