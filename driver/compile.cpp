#include "driver/compile.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cpu/compile.h"
#include "backend/schedule/lower.h"
#include "base/spelling.h"
#include "base/text.h"
#include "driver/pipeline.h"
#include "driver/programs.h"
#include "ir/printer.h"
#include "ir/transforms/specialise.h"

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

std::vector<ir::Function> elaborate_exports(const std::string& path, const CompileOptions& options) {
  const frontend::Program program = open_program(path);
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
  return functions;
}

/// `--emit ir` shows the function as the last pass finds it, because copies have no spelling in TDL.
std::string print_optimised(const ir::Function& function, const loops::Machine& machine) {
  ir::Function optimised = function;
  prepare_native(function, machine, [&](std::string_view pass, const ir::Function& after) {
    if (pass != "ownership") optimised = after;
  });
  return ir::print(optimised);
}

library::Exports lower_exports(const std::vector<ir::Function>& functions, const Target& target,
                               const std::string& prefix) {
  const loops::Machine machine = cpu::describe(target);
  library::Exports exports;
  for (const ir::Function& function : functions) {
    exports.functions.push_back(prepare_native(function, machine));
    exports.kernels.push_back(schedule::lower(exports.functions.back(), machine,
                                              {.symbol = library::kernel_symbol(prefix, function.name)}));
  }
  return exports;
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
  const std::vector<ir::Function> functions = elaborate_exports(source_path, options);
  std::vector<std::string> texts;
  if (stage == Stage::ir) {
    for (const ir::Function& function : functions)
      texts.push_back(print_optimised(function, cpu::describe(options.target)));
    return join(texts, "\n");
  }
  const library::Exports exports = lower_exports(functions, options.target, "lib");
  if (stage != Stage::loops) {
    return cpu::compile(exports.kernels, options.target,
                        stage == Stage::llvm ? cpu::Output::llvm : cpu::Output::assembly);
  }
  for (const loops::Kernel& kernel : exports.kernels) texts.push_back(loops::print(kernel));
  return join(texts, "\n");
}

void build_library(const std::string& source_path, const CompileOptions& options,
                   const library::Destination& destination) {
  const library::Exports exports =
      lower_exports(elaborate_exports(source_path, options), options.target, destination.prefix);
  library::build(exports, cpu::compile(exports.kernels, options.target, cpu::Output::object), destination);
}

}  // namespace tdl::driver
