#pragma once
#include "ir/function.h"

namespace tdl::autodiff {

/// Takes a scalar function of one scalar in forward mode, where derivatives nest four deep or more. Each
/// order of reverse mode triples the code, but tangents in one direction share most of their terms.
ir::Function push_high_orders(const ir::Function& function);

}  // namespace tdl::autodiff
