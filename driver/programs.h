// Joins the front end to data files and to the derivative tools.
#pragma once
#include <string>
#include <vector>

#include "base/host.h"
#include "frontend/program.h"

namespace tdl::driver {

/// Lets `load` read data files, and writes warnings to standard error.
frontend::Options frontend_options(bool widen_floats = false);

/// Reads a source file and checks it.
frontend::Program open_program(const std::string& path, bool widen_floats = false);

/// Each of `words` is `NAME=VALUE`, where a VALUE that is no literal names a data file.
std::vector<frontend::Argument> read_arguments(const std::vector<std::string>& words);

/// A program that defines `NAME_grad`; see `gradient_function`.
std::string gradient_source(const ir::Function& function, const std::vector<std::string>& wrt);

/// `check_gradient`, with random values for the parameters that `arguments` leaves out.
std::string check_gradient_of(const frontend::Program& program, const std::string& name,
                              const std::vector<frontend::Argument>& arguments, const Host& host);

/// It stops once the text is too long for a source file.
std::string read_standard_input();

}  // namespace tdl::driver
