#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Sums an operand instead of a product that is only summed, as the gradient of a shared offset is:
///
///     sum(a @ b, axis=0)
///
/// becomes `sum(a, axis=0) @ b`, which spares a factor of the summed axis.
ir::Function sum_before_products(const ir::Function& function);

}  // namespace tdl::schedule
