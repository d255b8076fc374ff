#pragma once
#include "autodiff/activity.h"

namespace tdl::autodiff {

/// The nests of a differentiated region whose values the backward pass can do without, such as the losses of
/// the examples under a `mean`. Their adjoints run their bodies anyway, so they can wait and be had from
/// there.
std::unordered_set<const ir::Operation*> deferrable_nests(const ir::Region& region, const Activity& activity);

}  // namespace tdl::autodiff
