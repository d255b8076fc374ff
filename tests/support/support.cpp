#include "tests/support/support.h"

#include <fmt/core.h>
#include <cstdio>

#include "driver/large_stack.h"
#include "ir/verifier.h"

namespace tdl {

void verify_after(std::string_view pass, const ir::Function& function) {
  try {
    ir::verify(function);
  } catch (const InternalError& error) {
    throw InternalError(fmt::format("after {}: {}", pass, error.what()));
  }
}

std::vector<Tensor> make_arguments(const ir::Function& function, const SizeValues& sizes,
                                   const std::function<void(const Tensor&)>& fill) {
  const auto size_of = [&](const ir::Value& variable) { return sizes.at(variable.name()); };
  std::vector<Tensor> arguments;
  for (const ir::Value& parameter : function.body.parameters) {
    if (parameter.op()->kind == ir::Kind::size_variable) {
      arguments.push_back(Tensor::of(Scalar::from_integer(ElementType::i64, size_of(parameter))));
      continue;
    }
    std::vector<std::int64_t> shape;
    for (const ir::Size& axis : parameter.type().shape) shape.push_back(axis.evaluate(size_of));
    fill(arguments.emplace_back(Tensor::allocate(parameter.element(), shape)));
  }
  return arguments;
}

int run_program(int argc, char** argv, const std::function<int(const std::vector<std::string>&)>& run) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return driver::run_on_large_stack([&] {
    try {
      return run({argv + 1, argv + argc});
    } catch (const Error& error) {
      fmt::print(stderr, "{}\n", error.what());
      return 2;
    }
  });
}

}  // namespace tdl
