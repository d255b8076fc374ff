#include "backend/library/library.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "backend/library/c_text.h"
#include "backend/library/embedded.h"
#include "backend/library/entry.h"
#include "backend/library/header.h"
#include "backend/library/linker.h"
#include "backend/library/needs.h"
#include "backend/library/stack.h"
#include "base/text.h"

namespace tdl::library {
namespace {

using Words = std::vector<std::string>;

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

/// Compiling a unit of runtime/bridge takes as long as a small program does, so `built` spares that unless
/// the library is for another machine or the user has chosen the compiler.
void add_unit(const std::string& name, std::string_view built, const Exports& exports, Linker& linker) {
  if (exports.architecture.empty() && std::getenv("CC") == nullptr) return linker.add_object(built);
  linker.add_file(name + ".c", fmt::format("#include \"runtime/bridge/{}.h\"\n", name));
  linker.compile(name + ".c");
}

/// Adds the parts of the runtime that the kernels call, and returns the linker's flags for what those need.
Words add_runtime(const Exports& exports, Linker& linker) {
  const Needs needs = needs_of(exports);
  if (needs.output && !exports.architecture.empty()) {
    throw Error(
        fmt::format("a library for {} cannot print, save or plot: this tdl holds that code only for its own "
                    "architecture",
                    exports.architecture),
        *needs.output, {{Note::Kind::help, "return the value instead, or compile on such a machine"}});
  }
  Words libraries{"-lm", "-pthread"};
  add_unit("calls_unit", embedded::calls_unit(), exports, linker);
  if (needs.threads) add_unit("threads_unit", embedded::threads_unit(), exports, linker);
  if (needs.dist) linker.compile("runtime/dist/dist.c");
  if (!exports.cuda.empty()) {
    for (const char* name : {"driver", "programs", "session"})
      linker.compile(fmt::format("runtime/cuda/{}.c", name));
  }
  if (needs.dist || !exports.cuda.empty()) libraries.emplace_back("-ldl");
  if (needs.output) linker.add_object(needs.saving ? embedded::all_effects() : embedded::output_effects());
  if (needs.saving)
    std::ranges::copy(split(embedded::format_libraries(), " "), std::back_inserter(libraries));
  return libraries;
}

}  // namespace

Destination destination(const std::string& path) {
  const std::string file = file_name(path);
  if (!file.ends_with(".so") && !file.ends_with(".a")) {
    throw Error(fmt::format("a library is named like libNAME.so or libNAME.a, not '{}'", path));
  }
  std::string name = file.substr(0, file.rfind('.'));
  if (name.starts_with("lib") && name.size() > 3) name.erase(0, 3);
  const std::string prefix = c_identifier(name, /*ascii_only=*/true);
  if (prefix.starts_with('_') || prefix == "tdl") {
    throw Error(fmt::format("'{}' cannot prefix a library's C names: it {}", name,
                            prefix == "tdl" ? "is the runtime's own" : "does not start with a letter"),
                {}, {{Note::Kind::help, "choose another NAME with -o libNAME.so"}});
  }
  return {path, path.substr(0, path.size() - file.size()) + name + ".h", prefix, file.ends_with(".a")};
}

std::string default_path(const std::string& source_path) {
  const std::string file = file_name(source_path);
  return fmt::format("lib{}.so", file.substr(0, file.rfind('.')));
}

std::string kernel_symbol(const std::string& prefix, const std::string& variant,
                          const std::string& function_name) {
  return fmt::format("{}_tdl_kernel{}_{}", prefix, variant, function_name);
}

void check_header_is_ours(const Destination& destination) {
  const std::string& path = destination.header_path;
  if (access(path.c_str(), R_OK) != 0) return;
  const runtime::MappedFile old = runtime::map_file(path);
  if (old.size == 0 || old.text().find(generated_mark) != std::string_view::npos) return;
  throw Error(fmt::format("the header would replace '{}', which `tdl compile` did not write", path), {},
              {{Note::Kind::help, "move that file, or choose another NAME with -o libNAME.so"}});
}

Files build(const Interface& interface, const Exports& exports, const Destination& destination) {
  Linker linker(exports.architecture, exports.objects);
  const Words libraries = add_runtime(exports, linker);
  const std::string name = file_name(destination.path);
  const std::string header = write_header(
      interface, exports.functions,
      fmt::format("A call on a CPU needs less than {} kB of stack.\n\nLink with {}{}.",
                  promised_stack_kilobytes, name, destination.is_static ? " " + join(libraries, " ") : ""));
  linker.add_file("interface.h", header);
  linker.add_file("entries.c", write_entries(interface, exports));
  // The C compiler's optimisers take quadratic time over a function with thousands of parameters.
  constexpr std::size_t most_optimised_leaves = 500;
  linker.compile("entries.c", std::ranges::all_of(exports.functions, [](const ir::Function& function) {
                   return function.body.parameters.size() + function.body.results.size() <=
                          most_optimised_leaves;
                 }));

  return {destination.is_static ? linker.archive() : linker.link(name, public_names(interface), libraries),
          header};
}

}  // namespace tdl::library
