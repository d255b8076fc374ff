// What a nest reads, and how often.
#pragma once
#include <vector>

#include "ir/operation.h"

namespace tdl::schedule {

/// The rows of a tensor that the processor's prefetcher can follow at once.
constexpr double streamed_rows = 8;

/// The reduction that gives each element of the nest's result, if its extents are the same for all.
const ir::Operation* final_reduction(const ir::Operation& nest);

/// Its reads of tensors from outside it.
std::vector<ir::Op> reads_in(const ir::Operation& nest);

/// The trips of those loops of `nest` that `read` depends on, `except` one.
double trips_of(const ir::Operation& read, const ir::Operation& nest, const ir::Value& except);

/// Whether that many elements of `tensor` would have to come from beyond the nearest caches. One of unknown
/// size is given the benefit of the doubt.
bool is_large_matrix(const ir::Value& tensor, double elements);

/// Whether a map's sum of products walks down the columns of a large tensor that it hardly reuses. A root
/// then cuts the sum, so that the tensor is read a few whole rows at a time.
bool streams_rows(const ir::Operation& map);

}  // namespace tdl::schedule
