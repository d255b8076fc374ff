#include "backend/library/embedded.h"

// clang-format off
#define TDL_EMBED(name, path)                                          \
  asm(".pushsection .rodata\n"                                         \
      "tdl_" #name "_begin: .incbin \"" path "\"\n"                    \
      "tdl_" #name "_end: .popsection\n");                             \
  extern "C" __attribute__((visibility("hidden"))) const char          \
      tdl_##name##_begin[], tdl_##name##_end[];                        \
  std::string_view name() { return {tdl_##name##_begin, tdl_##name##_end}; }
// clang-format on

namespace tdl::library::embedded {

TDL_EMBED(kernel_header, "kernel/kernel.h")
TDL_EMBED(kernel_source, "kernel/kernel.c")
TDL_EMBED(parallel_source, "kernel/parallel.c")
TDL_EMBED(entry_header, "bridge/entry.h")
TDL_EMBED(effects_header, "bridge/effects.h")
TDL_EMBED(effects_object, "effects.o")

std::string_view effect_libraries() { return TDL_EFFECT_LIBRARIES; }

}  // namespace tdl::library::embedded
