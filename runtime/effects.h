#pragma once
#include "base/effect.h"
#include "runtime/terminal.h"

namespace tdl::runtime {

/// Performs effects for one run of a program: it prints and plots to `output`, and shows progress on
/// `status`. Destroying the last copy erases a progress bar that an error left open.
EffectHandler make_effect_handler(Output output = standard_output(), Output status = standard_error());

}  // namespace tdl::runtime
