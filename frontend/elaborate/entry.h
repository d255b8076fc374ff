// Functions that are checked or run on their own, instead of being called by TDL code.
#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// Checks a struct, or a function for all sizes if its signature allows that. Emits nothing.
/// Returns what stands for the result of a function that it checked.
std::optional<Value> check_definition(Context& context, const Definition& definition);

/// `value`, which `name` has, if it is a function with parameters of its own.
Definition as_entry(const Context& context, const Value& value, const std::string& name);

/// As Program::elaborate and Program::call. Each finishes the context.
ir::Function elaborate_for_all_sizes(Context& context, const Definition& function);
Call elaborate_call(Context& context, const Definition& function, const std::vector<Argument>& arguments,
                    Missing missing);

}  // namespace tdl::frontend
