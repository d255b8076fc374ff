#include "driver/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "backend/cpu/compile.h"
#include "backend/library/shapes.h"
#include "backend/schedule/lower.h"
#include "base/spelling.h"
#include "base/text.h"
#include "driver/dependencies.h"
#include "driver/pipeline.h"
#include "driver/programs.h"
#include "frontend/limits.h"
#include "ir/printer.h"
#include "ir/transforms/specialise.h"
#include "runtime/file_system.h"

namespace tdl::driver {
namespace {

void check_sizes_exist(const std::vector<ir::Function>& functions, const CompileOptions& options) {
  std::vector<std::string> names;
  for (const ir::Function& function : functions) {
    for (const ir::Value& parameter : function.body.parameters) {
      if (parameter.op()->kind == ir::Kind::size_variable) names.push_back(parameter.name());
    }
  }
  for (const auto& [name, size] : options.sizes) {
    if (std::ranges::count(names, name) == 0) {
      throw Error(fmt::format("--size {0}={1}: no export has a size variable named {0}", name, size), {},
                  suggest_nearest(name, names));
    }
  }
}

/// It stops once the text is too long for a source file.
std::string read_standard_input() {
  std::string text;
  for (int byte = 0; text.size() <= frontend::limits::source_bytes && (byte = std::getchar()) != EOF;)
    text += static_cast<char>(byte);
  return text;
}

struct Source {
  std::vector<ir::Function> exports;
  std::vector<std::string> files;  // all that was read
};

Source read_exports(const std::string& path, const CompileOptions& options) {
  std::vector<std::string> loaded;
  frontend::Options settings = frontend_options();
  settings.load = [&loaded, load = settings.load](const std::string& file) {
    loaded.push_back(file);
    return load(file);
  };
  const bool is_piped = path == "-";
  const frontend::Program program =
      is_piped ? frontend::Program::from_text("<stdin>", read_standard_input(), settings)
               : frontend::Program::from_file(path, settings);
  program.check();
  std::vector<ir::Function> functions;
  for (const frontend::Description& definition : program.definitions()) {
    if (definition.is_exported) functions.push_back(program.elaborate(definition.name));
  }
  if (functions.empty()) {
    throw Error(fmt::format("'{}' exports nothing", path), {},
                {{Note::Kind::help, "write `export def` for each function that the library should have"}});
  }
  check_sizes_exist(functions, options);
  for (ir::Function& function : functions) function = ir::specialise(function, options.sizes);
  std::vector<std::string> files = program.files();
  if (is_piped) files.erase(files.begin());
  files.insert(files.end(), loaded.begin(), loaded.end());
  return {functions, files};
}

/// `--emit ir` shows the function as the last pass finds it, because copies have no spelling in TDL.
std::string print_optimised(const ir::Function& function, const loops::Machine& machine) {
  ir::Function optimised = function;
  prepare_native(function, machine, [&](std::string_view pass, const ir::Function& after) {
    if (pass != "ownership") optimised = after;
  });
  return ir::print(optimised);
}

struct Lowered {
  std::vector<ir::Function> functions;
  std::vector<loops::Kernel> kernels;
};

Lowered lower_for_cpu(const std::vector<ir::Function>& functions, const Target& target,
                      const std::string& prefix, const std::string& variant = "") {
  const loops::Machine machine = cpu::describe(target);
  Lowered lowered;
  for (const ir::Function& function : functions) {
    lowered.functions.push_back(prepare_native(function, machine));
    lowered.kernels.push_back(
        schedule::lower(lowered.functions.back(), machine,
                        {.symbol = library::kernel_symbol(prefix, variant, function.name)}));
  }
  return lowered;
}

void add_cpu_code(library::Exports& exports, const std::vector<ir::Function>& functions, const Target& target,
                  const std::string& prefix) {
  for (const Target& variant : cpu::variants(target)) {
    Lowered lowered = lower_for_cpu(functions, variant, prefix,
                                    exports.cpus.empty() ? "" : std::to_string(exports.cpus.size()));
    exports.objects.push_back(cpu::compile(lowered.kernels, variant, cpu::Output::object));
    exports.cpus.push_back(
        {cpu::cpu_name(variant), cpu::required_features(variant), std::move(lowered.kernels)});
    if (exports.functions.empty()) exports.functions = std::move(lowered.functions);
  }
}

/// What must run on any CPU: the kernels that work out shapes.
void add_baseline_code(library::Exports& exports, const Target& target, const std::string& prefix) {
  const Target baseline = cpu::baseline(target);
  std::vector<loops::Kernel> kernels;
  for (const ir::Function& function : exports.functions) {
    std::optional<loops::Kernel>& kernel = exports.shapes.emplace_back();
    if (const std::optional<ir::Function> shapes = library::shape_function(function)) {
      kernel = schedule::lower(*shapes, cpu::describe(baseline),
                               {.symbol = library::kernel_symbol(prefix, "shapes", function.name)});
      kernels.push_back(*kernel);
    }
  }
  if (!kernels.empty()) exports.objects.push_back(cpu::compile(kernels, baseline, cpu::Output::object));
}

}  // namespace

Stage parse_stage(const std::string& name) {
  const std::vector<std::string> names{"ir", "loops", "llvm", "asm"};
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error(fmt::format("there is no stage '{}'; the stages are {}", name, join(names, ", ")), {},
                suggest_nearest(name, names));
  }
  return static_cast<Stage>(found - names.begin());
}

Target library_target(const std::string& text) {
  Target target = parse_target(text);
  if (target.kind == Target::Kind::interp)
    throw Error("the interpreter makes no library; use --target llvm, or `tdl run`");
  cpu::check(target);
  if (target.kind == Target::Kind::cuda) throw Error("this build has no GPU back end");
  return target;
}

std::string emit_stage(const std::string& source_path, const CompileOptions& options, Stage stage) {
  const std::vector<ir::Function> functions = read_exports(source_path, options).exports;
  std::vector<std::string> texts;
  if (stage == Stage::ir) {
    for (const ir::Function& function : functions)
      texts.push_back(print_optimised(function, cpu::describe(options.target)));
    return join(texts, "\n");
  }
  const Lowered exports = lower_for_cpu(functions, options.target, "lib");
  if (stage != Stage::loops) {
    return cpu::compile(exports.kernels, options.target,
                        stage == Stage::llvm ? cpu::Output::llvm : cpu::Output::assembly);
  }
  for (const loops::Kernel& kernel : exports.kernels) texts.push_back(loops::print(kernel));
  return join(texts, "\n");
}

void build_library(const std::string& source_path, const CompileOptions& options,
                   const library::Destination& destination) {
  if (!options.dependency_file.empty()) {
    runtime::naming_file("write", options.dependency_file,
                         [&] { runtime::check_can_replace(options.dependency_file); });
  }
  const Source source = read_exports(source_path, options);
  library::Exports exports{to_string(options.target), cpu::foreign_architecture(options.target)};
  add_cpu_code(exports, source.exports, options.target, destination.prefix);
  const library::Interface interface =
      library::describe_interface(exports.functions, destination.prefix, !exports.cuda.empty());
  add_baseline_code(exports, options.target, destination.prefix);
  const std::string rule =
      options.dependency_file.empty() ? "" : dependency_rule(destination.path, source.files);
  library::build(interface, exports, destination);
  if (!rule.empty()) runtime::save_bytes(options.dependency_file, rule);
}

}  // namespace tdl::driver
