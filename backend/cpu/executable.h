#pragma once
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/compile.h"
#include "backend/loops/kernel.h"
#include "backend/target/target.h"
#include "base/host.h"
#include "ir/function.h"
#include "runtime/kernel/kernel.h"

namespace tdl::cpu {

/// A kernel, compiled and loaded into this process.
class Executable {
 public:
  /// Runs a kernel on arguments and results, in place of tdl_run, and returns its status.
  using Invoke = std::function<int(tdl_kernel*, tdl_call&, std::span<const Tensor>, std::span<const Tensor>)>;

  /// `kernel` was lowered from `function`, to run in this process.
  Executable(ir::Function function, loops::Kernel kernel, const Target& target, Effort effort = Effort::full,
             Invoke invoke = {});
  /// The same, from the kernel's machine code.
  Executable(ir::Function function, loops::Kernel kernel, const MachineCode& code);

  /// Takes and gives what `interpreter::run` does, and throws the same errors.
  std::vector<Tensor> run(const std::vector<Tensor>& arguments, const Host& host) const;

  /// The same, into the results of an earlier run on arguments like these. A kernel that was lowered to be
  /// timed adds to `seconds`, for each effect site, the time of the nest that ends there, as a share of all
  /// threads'.
  void run_into(std::vector<Tensor>& results, const std::vector<Tensor>& arguments, const Host& host,
                std::vector<double>* seconds = nullptr) const;

 private:
  ir::Function function_;
  loops::Kernel kernel_;
  std::shared_ptr<void> code_;
  Invoke invoke_;
};

}  // namespace tdl::cpu
