#pragma once
#include "backend/plan/roots.h"

namespace tdl::schedule {

/// A root of `nest` and of a large operand that is packed for it alone, among `steps` of `region`. Each tile
/// packs a few panels and uses them up, so the whole copy is never made.
std::optional<Root> root_over_panels(const ir::Op& nest, const std::vector<Step>& steps,
                                     const ir::Region& region, const loops::Machine& machine);

}  // namespace tdl::schedule
