#pragma once
#include "base/effect.h"
#include "runtime/dist/handler.h"
#include "runtime/files.h"
#include "runtime/terminal.h"

namespace tdl::runtime {

using Saver = void (*)(const std::string& path, const Tree& value);

/// Performs the output effects for one run of a program: it prints and plots to `output`, and shows progress
/// on `status`. Destroying the last copy erases a progress bar that an error left open.
EffectHandler make_output_handler(Output output = standard_output(), Output status = standard_error(),
                                  Saver save = save_file);

/// Performs every effect.
inline EffectHandler make_effect_handler(Output output = standard_output(),
                                         Output status = standard_error()) {
  return with_dist(make_output_handler(std::move(output), std::move(status)));
}

}  // namespace tdl::runtime
