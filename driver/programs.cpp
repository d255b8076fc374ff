#include "driver/programs.h"

#include "driver/gradient.h"
#include "driver/gradient_check.h"
#include "driver/pipeline.h"
#include "ir/printer.h"
#include "runtime/files.h"

namespace tdl::driver {

frontend::Options frontend_options(bool widen_floats) {
  return {.load = runtime::load_file, .widen_floats = widen_floats};
}

frontend::Program open_program(const std::string& path, bool widen_floats) {
  frontend::Program program = frontend::Program::from_file(path, frontend_options(widen_floats));
  program.check();
  return program;
}

std::vector<frontend::Argument> read_arguments(const std::vector<std::string>& words) {
  std::vector<frontend::Argument> arguments;
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const std::string value = word.substr(equals + 1);
    if (frontend::parse_literal(value)) {
      arguments.push_back({name, value});
      continue;
    }
    try {
      arguments.push_back({name, runtime::load_file(value)});
    } catch (Error& error) {
      if (value.find_first_of("./") == std::string::npos || value.find_first_of("[(") != std::string::npos) {
        error.diagnostics[0].notes.push_back(
            {Note::Kind::help,
             "a value that is no TDL literal names a data file; a string needs quotes that the "
             "shell keeps, as in " +
                 name + "='\"text\"'"});
      }
      throw;
    }
  }
  return arguments;
}

std::string gradient_source(const ir::Function& function, const std::vector<std::string>& wrt) {
  return ir::print(prepare_for_printing(gradient_function(function, wrt)));
}

std::string check_gradient_of(const frontend::Program& program, const std::string& name,
                              const std::vector<frontend::Argument>& arguments, const Host& host) {
  const frontend::Call call = program.call(name, arguments, frontend::Missing::keep);
  const std::size_t size_variables = call.function.body.parameters.size() - call.leaves.size();
  std::vector<std::optional<Tensor>> given(size_variables);
  for (const Tensor& leaf : call.leaves) given.push_back(leaf.data ? std::optional(leaf) : std::nullopt);
  return check_gradient(call.function, given, host);
}

}  // namespace tdl::driver
