#include "backend/library/library.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/library/c_text.h"
#include "backend/library/embedded.h"
#include "backend/library/entry.h"
#include "backend/library/header.h"
#include "backend/library/process.h"
#include "base/text.h"
#include "runtime/file_system.h"

namespace tdl::library {
namespace {

using Words = std::vector<std::string>;

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// A scratch folder in which objects are gathered, then linked.
class Workshop {
 public:
  std::string add_file(const std::string& name, std::string_view bytes) const {
    const std::string path = folder_ / name;
    runtime::naming_file("write", path, [&] { runtime::write_file(path, {bytes}); });
    return path;
  }

  void add_object(const std::string& name, std::string_view bytes) {
    objects_.push_back(add_file(name + ".o", bytes));
  }

  void compile(const std::string& name, std::string_view source, const Words& flags = {}) {
    objects_.push_back(folder_ / (name + ".o"));
    cc(Words{"-c", "-std=c11", "-O2", "-g0", "-fPIC", "-fvisibility=hidden", add_file(name + ".c", source),
             "-o", objects_.back()} +
       flags);
  }

  runtime::MappedFile archive() const {
    run_tool("AR", "ar", Words{"rcsD", folder_ / "library"} + objects_, folder_ / "log");
    return runtime::map_file(folder_ / "library");
  }

  /// The library stays loaded after `dlclose`, because threads that have run it still hold its memory pools.
  runtime::MappedFile link(const std::string& name, const Interface& interface,
                           const Words& libraries) const {
    std::string exported = interface.prefix + "_last_error;";
    for (const CFunction& function : interface.functions) exported += fmt::format(" \"{}\";", function.name);
    const std::string script = add_file("exports", "{ global: " + exported + " local: *; };\n");
    cc(Words{"-shared", "-s", "-o", folder_ / "library",
             "-Wl,-z,nodelete,-z,defs,-z,noexecstack,--as-needed,--gc-sections", "-Xlinker",
             "-soname=" + name, "-Xlinker", "--version-script=" + script} +
       objects_ + libraries);
    return runtime::map_file(folder_ / "library");
  }

 private:
  void cc(const Words& arguments) const { run_tool("CC", "cc", arguments, folder_ / "log"); }

  runtime::TemporaryFolder folder_;
  Words objects_;
};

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

std::string kernel_symbol(const std::string& prefix, const std::string& function_name) {
  return fmt::format("{}_tdl_kernel_{}", prefix, function_name);
}

void build(const Exports& exports, const std::string& object, const Destination& destination) {
  const Interface interface = describe_interface(exports.functions, destination.prefix);
  for (const std::string& path : {destination.path, destination.header_path}) {
    runtime::naming_file("write", path, [&] { runtime::check_can_replace(path); });
  }
  const bool uses_threads = std::ranges::any_of(exports.kernels, &loops::Kernel::uses_threads);
  const bool uses_effects = std::ranges::any_of(exports.kernels, has_effects);
  Words libraries{"-lm", "-pthread"};
  if (uses_threads) libraries.emplace_back("-lgomp");
  if (uses_effects) libraries = libraries + split(embedded::effect_libraries(), " ");
  const std::string header = write_header(
      interface, exports.functions,
      fmt::format(
          "Link with {}.",
          join(Words{file_name(destination.path)} + (destination.is_static ? libraries : Words()), " ")));

  Workshop workshop;
  workshop.add_file("interface.h", header);
  workshop.add_file("kernel.h", embedded::kernel_header());
  workshop.add_file("entry.h", embedded::entry_header());
  workshop.add_file("effects.h", embedded::effects_header());
  workshop.compile("entries", write_entries(interface, exports));
  workshop.add_object("kernels", object);
  workshop.compile("runtime", embedded::kernel_source());
  if (uses_threads) workshop.compile("parallel", embedded::parallel_source(), {"-fopenmp"});
  if (uses_effects) workshop.add_object("effects", embedded::effects_object());

  const runtime::MappedFile library = destination.is_static
                                          ? workshop.archive()
                                          : workshop.link(file_name(destination.path), interface, libraries);
  runtime::save_bytes(destination.path, library.text());
  runtime::save_bytes(destination.header_path, header);
}

}  // namespace tdl::library
