#pragma once
#include "ir/function.h"

namespace tdl::autodiff {

/// Replaces every `vjp` and `jvp` by ordinary operations, innermost first, and then drops the custom rules,
/// checkpoints and `stop_gradient`s. Throws an Error if a derivative needs what a custom rule leaves out.
/// `tidy`, if given, runs on each order's result.
ir::Function differentiate(const ir::Function& function,
                           const std::function<ir::Function(const ir::Function&)>& tidy = {});

/// Drops the custom rules that no derivative can use, which spares every later pass their code.
ir::Function drop_idle_rules(const ir::Function& function);

}  // namespace tdl::autodiff
