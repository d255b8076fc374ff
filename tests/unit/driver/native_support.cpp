#include "tests/unit/driver/native_support.h"

#include <cmath>
#include <ostream>
#include <random>

#include "backend/cpu/machines.h"
#include "backend/lower/lower.h"
#include "driver/runnable.h"
#include "frontend/program.h"
#include "ir/transforms/specialise.h"

namespace tdl::driver {

ir::Function function_of(const std::string& source) {
  return frontend::Program::from_text("native.tdl", "import nn\nimport vision\n" + source).elaborate("f");
}

std::vector<Tensor> random_arguments(const ir::Function& function, const SizeValues& sizes) {
  std::mt19937_64 generator(1);
  return make_arguments(function, sizes, [&](const Tensor& tensor) {
    for (std::int64_t k = 0, count = tensor.count(); k < count; ++k) {
      const double uniform = std::ldexp(static_cast<double>(generator() >> 11U), -53);
      const double value = is_float(tensor.element) ? 2 * uniform - 1 : 16 * uniform * uniform;
      tensor.set(k, Scalar::from_float(ElementType::f64, value));
    }
  });
}

std::vector<Tensor> run_on(const std::string& target, const ir::Function& function,
                           const std::vector<Tensor>& arguments) {
  return make_runnable(function, runnable_target(target))(arguments, {}).leaves;
}

loops::Kernel kernel_for(const std::string& target, const ir::Function& function) {
  const loops::Machine machine = cpu::describe(parse_target(target));
  return schedule::lower(prepare_native(function, machine), machine, {});
}

std::vector<loops::Type> uses_of(ir::Primitive primitive, const loops::Kernel& kernel) {
  std::vector<loops::Type> types;
  loops::walk(kernel.body, [&](const loops::Instruction& instruction) {
    const auto* used = std::get_if<ir::Primitive>(&instruction.attribute);
    if (used != nullptr && *used == primitive) types.push_back(kernel.types[instruction.result]);
  });
  return types;
}

ir::Function SizedProgram::symbolic() const { return ir::specialise(function_of(source), {}); }

ir::Function SizedProgram::fixed() const { return ir::specialise(symbolic(), sizes); }

std::ostream& operator<<(std::ostream& stream, const SizedProgram& program) { return stream << program.name; }

}  // namespace tdl::driver
