#pragma once
#include "ir/size.h"

namespace tdl::schedule {

/// The constant that `size` is, or else a power of two up to 256 that it provably does not pass.
std::optional<std::int64_t> known_limit(const ir::Size& size);

/// Whether each has one, so that no plan need provide for a long loop.
bool have_known_limits(const ir::Sizes& sizes);

}  // namespace tdl::schedule
