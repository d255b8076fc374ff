#include "driver/programs.h"

#include <cctype>
#include <cstdio>
#include <filesystem>

#include "driver/gradient.h"
#include "driver/gradient_check.h"
#include "driver/pipeline.h"
#include "frontend/limits.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/parser.h"
#include "frontend/syntax/source.h"
#include "ir/printer.h"
#include "runtime/files.h"
#include "runtime/terminal.h"

namespace tdl::driver {
namespace {

bool is_like_a_path(const std::string& value) {
  const std::string extension = std::filesystem::path(value).extension();
  const bool has_extension =
      extension.size() > 1 && std::isalpha(static_cast<unsigned char>(extension[1])) != 0;
  return value.find_first_of("[(") != 0 &&
         (has_extension || value.find('/') != std::string::npos || value.starts_with("bytes:"));
}

/// Throws the value's syntax error, or else adds advice to the failure to read it as a file.
void explain_non_literal(const std::string& name, const std::string& value, Error& failure) {
  if (value.find_first_of("[(.+-0123456789") == 0)
    frontend::syntax::parse(frontend::syntax::make_source("<argument>", value));
  const std::string_view habit = frontend::name_habit(value);
  failure.diagnostics[0].notes.push_back(
      {Note::Kind::help, !habit.empty() ? std::string(habit)
                                        : "a value that is no TDL literal names a data file; a string needs "
                                          "quotes that the shell keeps, as in " +
                                              name + "='\"text\"'"});
}

}  // namespace

frontend::Options frontend_options(bool widen_floats) {
  const auto warn = [](const Diagnostic& warning) {
    const runtime::Output output = runtime::standard_error();
    output.write(render_warning(warning, output.has_colour));
  };
  return {.load = runtime::load_file, .widen_floats = widen_floats, .warn = warn};
}

std::string read_standard_input() {
  std::string text;
  for (int byte = 0; text.size() <= frontend::limits::source_bytes && (byte = std::getchar()) != EOF;)
    text += static_cast<char>(byte);
  return text;
}

frontend::Program open_program(const std::string& path, bool widen_floats) {
  frontend::Program program =
      path == "-"
          ? frontend::Program::from_text("<stdin>", read_standard_input(), frontend_options(widen_floats))
          : frontend::Program::from_file(path, frontend_options(widen_floats));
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
      if (!is_like_a_path(value)) explain_non_literal(name, value, error);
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
