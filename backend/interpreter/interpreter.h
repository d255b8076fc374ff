#pragma once
#include <cstdint>
#include <vector>

#include "base/host.h"
#include "ir/function.h"

namespace tdl::interpreter {

/// The work of one run, which does not depend on the machine.
struct Statistics {
  std::int64_t operations = 0;  // scalar operations, and elements read, written, added to or copied
  std::int64_t bytes = 0;       // of all the tensors allocated
  std::int64_t peak_bytes = 0;  // of those alive at once
};

/// Runs `function` literally and returns the leaves of its result. The function has been through
/// `autodiff::differentiate` and `ir::insert_copies`. There is an argument of the right type and shape for
/// each parameter of its body: the size variables first, as i64 scalars. Arguments are never written, but a
/// result may share their storage. A fault is thrown as an Error at the operation's location.
std::vector<Tensor> run(const ir::Function& function, const std::vector<Tensor>& arguments, const Host& host,
                        Statistics* statistics = nullptr);

}  // namespace tdl::interpreter
