#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Where a nest indexes a tensor's last axes by data, but some earlier axis by one of its own indices, gives
/// the nest a copy with that axis last. Vectors along it then need no gather or scatter. Points, whose last
/// axis is a few coordinates, get the same.
ir::Function choose_layouts(const ir::Function& function);

}  // namespace tdl::schedule
