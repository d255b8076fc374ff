#include "driver/runnable.h"

#include "backend/cpu/compile.h"
#include "backend/cpu/executable.h"
#include "backend/interpreter/interpreter.h"
#include "backend/schedule/lower.h"

namespace tdl::driver {

Target runnable_target(const std::string& text) {
  Target target = parse_target(text);
  cpu::check(target);
  if (cpu::is_foreign(target)) cpu::require_this_machine(target);
  if (target.kind == Target::Kind::cuda) throw Error("this build has no GPU back end");
  return target;
}

Runnable make_runnable(const ir::Function& function, const Target& target, const Observer& observe) {
  if (target.kind == Target::Kind::interp) {
    return [prepared = prepare_for_interpreter(function, observe)](const std::vector<Tensor>& arguments,
                                                                   const Host& host) {
      return Tree{prepared.result, interpreter::run(prepared, arguments, host)};
    };
  }
  const loops::Machine machine = cpu::describe(target);
  const ir::Function prepared = prepare_native(function, machine, observe);
  cpu::Executable executable(prepared, schedule::lower(prepared, machine, {.in_process = true}), target);
  return [executable = std::move(executable), result = prepared.result](const std::vector<Tensor>& arguments,
                                                                        const Host& host) {
    return Tree{result, executable.run(arguments, host)};
  };
}

}  // namespace tdl::driver
