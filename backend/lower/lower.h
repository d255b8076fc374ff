#pragma once
#include <string>

#include "backend/loops/kernel.h"
#include "backend/loops/machine.h"
#include "backend/plan/report.h"
#include "ir/function.h"

namespace tdl::schedule {

struct LowerOptions {
  std::string symbol = "kernel";
  /// For code that runs inside the compiler's process: it polls for interrupts, and reads large constants
  /// where they lie instead of embedding them.
  bool in_process = false;
  /// Has a library's code poll too.
  bool is_interruptible = false;
  /// Puts an effect site before and after each nest, for a profile.
  bool times_kernels = false;
  /// The same function, for when its size variables keep within the limits that they have there.
  std::optional<ir::Function> small_form;
  PlanText* plans = nullptr;  // where to describe what was decided
};

/// Decides buffers, loop order, common roots, vectors and threads. `function` has been through
/// `ir::insert_copies` and holds no derivative.
loops::Kernel lower(const ir::Function& function, const loops::Machine& machine, const LowerOptions& options);

class TensorLowering;

/// Fills in the body and the conflicts of the kernel that `lowering` writes.
void lower_function(const ir::Function& function, TensorLowering& lowering,
                    const std::optional<ir::Function>& small_form = {});

}  // namespace tdl::schedule
