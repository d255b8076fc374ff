#pragma once
#include "backend/cpu/executable.h"
#include "driver/pipeline.h"

namespace tdl::driver {

/// The function as code for this machine's CPU. One that was compiled before skips every pass, unless those
/// are observed.
cpu::Executable cached_executable(const ir::Function& function, const Target& target,
                                  const Observer& observe);

}  // namespace tdl::driver
