#pragma once
#include "backend/loops/machine.h"
#include "ir/operation.h"

namespace tdl::schedule {

/// About how many additions `operation` costs, as a size that can be worked out just before it runs.
ir::Size count_work(const ir::Operation& operation, const loops::Machine& machine);

}  // namespace tdl::schedule
