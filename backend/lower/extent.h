#pragma once
#include "backend/lower/frame.h"

namespace tdl::schedule {

/// A size that is about to be allocated. If its arithmetic wraps, the result is too large for any memory:
/// indices were proved in range of the true size, so a smaller buffer would be overrun.
Id evaluate_extent(Frame& frame, const Size& size);

}  // namespace tdl::schedule
