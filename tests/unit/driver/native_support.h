#pragma once
#include <string>
#include <vector>

#include "backend/loops/kernel.h"
#include "ir/function.h"
#include "tests/support/support.h"

namespace tdl::driver {

/// The function `f` of `source`, which may use `nn` and `vision`.
ir::Function function_of(const std::string& source);

/// The same on every call: floats in -1..1, and integers in 0..16, with the low ones the most common.
std::vector<Tensor> random_arguments(const ir::Function& function, const SizeValues& sizes);

std::vector<Tensor> run_on(const std::string& target, const ir::Function& function,
                           const std::vector<Tensor>& arguments);

loops::Kernel kernel_for(const std::string& target, const ir::Function& function);

/// The type of each use of `primitive`.
std::vector<loops::Type> uses_of(ir::Primitive primitive, const loops::Kernel& kernel);

/// A case of a test with parameters.
struct SizedProgram {
  std::string name;
  SizeValues sizes;
  std::string source;

  ir::Function symbolic() const;
  ir::Function fixed() const;

  friend std::ostream& operator<<(std::ostream& stream, const SizedProgram& program);
};

}  // namespace tdl::driver
