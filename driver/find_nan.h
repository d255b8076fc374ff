#pragma once
#include <vector>

#include "backend/target/target.h"
#include "base/host.h"
#include "ir/function.h"
#include "ir/trace.h"

namespace tdl::driver {

/// Runs a traced function natively. If it prints or gives a NaN, throws an Error that says what made that.
/// It may run again to find out, with no effects.
Tree run_finding_nan(const ir::Function& function, const ir::TracedIndices& indices,
                     const std::vector<Tensor>& arguments, const Target& target, const Host& host);

}  // namespace tdl::driver
