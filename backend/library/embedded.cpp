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

TDL_EMBED(calls_unit, "calls_unit.o")
TDL_EMBED(threads_unit, "threads_unit.o")
TDL_EMBED(output_effects, "output_effects.o")
TDL_EMBED(all_effects, "all_effects.o")
TDL_EMBEDDED_SOURCES(TDL_EMBED)

namespace tdl::library::embedded {

std::span<const File> sources() {
  static const File files[] = {TDL_EMBEDDED_SOURCES(TDL_FILE)};
  return files;
}

std::string_view calls_unit() { return TDL_TEXT(calls_unit); }
std::string_view threads_unit() { return TDL_TEXT(threads_unit); }
std::string_view output_effects() { return TDL_TEXT(output_effects); }
std::string_view all_effects() { return TDL_TEXT(all_effects); }
std::string_view format_libraries() { return TDL_FORMAT_LIBRARIES; }

}  // namespace tdl::library::embedded
