#pragma once
#include <utility>

#include "backend/loops/machine.h"

namespace tdl::schedule {

/// The lanes and rows of a register tile for `columns` by `rows` results.
std::pair<int, int> register_tile(const loops::Machine& machine, ElementType element, double columns,
                                  double rows);

}  // namespace tdl::schedule
