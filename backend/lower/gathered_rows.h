#pragma once
#include "backend/lower/frame.h"

namespace tdl::schedule {

/// Where a trip of `nest` reads or adds to a row that data picks, as in `x[ids[n], k]`, asks the cache for
/// the row of a trip some way ahead. The indices are bound, but for `vector_index`.
void prefetch_gathered_rows(Frame& frame, const ir::Operation& nest, const Value& vector_index);

}  // namespace tdl::schedule
