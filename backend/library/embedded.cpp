#include "backend/library/embedded.h"

#include "embedded_sources.h"

// clang-format off
#define TDL_EMBED(name, path)                                          \
  asm(".pushsection .rodata\n"                                         \
      "tdl_" #name "_begin: .incbin \"" path "\"\n"                    \
      "tdl_" #name "_end: .popsection\n");                             \
  extern "C" __attribute__((visibility("hidden"))) const char          \
      tdl_##name##_begin[], tdl_##name##_end[];
#define TDL_TEXT(name) {tdl_##name##_begin, tdl_##name##_end}
#define TDL_FILE(name, path) File{path, TDL_TEXT(name)},
// clang-format on

TDL_EMBED(effects, "effects.o")
TDL_EMBEDDED_SOURCES(TDL_EMBED)

namespace tdl::library::embedded {

std::span<const File> sources() {
  static const File files[] = {TDL_EMBEDDED_SOURCES(TDL_FILE)};
  return files;
}

std::string_view effects_object() { return TDL_TEXT(effects); }

std::string_view effect_libraries() { return TDL_EFFECT_LIBRARIES; }

}  // namespace tdl::library::embedded
