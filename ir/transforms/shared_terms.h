#pragma once
#include "ir/rewriter.h"

namespace tdl::ir {

/// Parts an accumulation whose terms share an `exp` or the like into a map of those terms, and an
/// accumulation that only reads them. Its additions can then be gathered one by one, with nothing costly done
/// twice. Empty if they share none, or if the terms would be larger than the totals.
std::optional<Region> with_terms_stored(const Rewriter& rewriter, const Op& accumulate);

}  // namespace tdl::ir
