// Lanes across the trips of a nest that holds tensors, for many small problems that are each sequential or
// scalar:
//
//     [{ var r = zeros((N,)); for i in 1..N { r[i] = f(r[i - 1], x[b, i]) }; r[-1] } for b in 0..B]
//
// Each lane runs one trip. Temporaries are interleaved, with the lanes innermost, so that all reach theirs at
// once.
#pragma once
#include "backend/lower/frame.h"

namespace tdl::schedule {

struct AcrossPlan {
  Value index;
  int lanes = 1;
  /// Tensors and accumulators whose first axis is the index, and whose rows are visited so often that they
  /// are worth interleaving too.
  Values interleaved;
};

/// Nothing if the trips could not run in step, or are faster with lanes inside each.
std::optional<AcrossPlan> plan_across(const Frame& frame, const ir::Operation& nest);

}  // namespace tdl::schedule
