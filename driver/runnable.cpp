#include "driver/runnable.h"

#include "backend/cpu/executable.h"
#include "backend/cpu/machines.h"
#include "backend/cuda/executable.h"
#include "backend/interpreter/interpreter.h"
#include "driver/cached_executable.h"

namespace tdl::driver {
namespace {

cpu::Executable make_executable(const ir::Function& function, const Target& target, const Observer& observe) {
  if (target.kind == Target::Kind::cuda) {
    const ir::Function prepared = prepare_cuda(function, observe);
    return cuda::make_executable(prepared, cuda::lower(prepared, target, {.in_process = true}), target);
  }
  return cached_executable(function, target, observe);
}

}  // namespace

Target runnable_target(const std::string& text) {
  Target target = parse_target(text);
  cpu::check(target);
  if (cpu::is_foreign(target)) cpu::require_this_machine(target);
  return target;
}

Target choose_device(Target target) {
  if (target.kind != Target::Kind::cuda) return target;
  try {
    target.gpu = cuda::for_this_gpu(target.gpu);
    return target;
  } catch (const Error&) {
    if (!target.falls_back_to_cpu) throw;
    return cpu_target(target);
  }
}

Runnable make_runnable(const ir::Function& function, const Target& target, const Observer& observe) {
  if (target.kind == Target::Kind::interp) {
    return [prepared = prepare_for_interpreter(function, observe)](const std::vector<Tensor>& arguments,
                                                                   const Host& host) {
      return Tree{prepared.result, interpreter::run(prepared, arguments, host)};
    };
  }
  return [executable = make_executable(function, choose_device(target), observe), result = function.result](
             const std::vector<Tensor>& arguments, const Host& host) {
    return Tree{result, executable.run(arguments, host)};
  };
}

}  // namespace tdl::driver
