#pragma once
#include "backend/schedule/lower/frame.h"

namespace tdl::schedule {

/// Which index of a nest its lanes run along, and which other is unrolled into the rows of a register tile.
struct VectorPlan {
  Value vector_index;  // null if the nest's own loops are scalar
  /// Indices that continue the vector index in memory, and are covered by lengthening its loop.
  Values merged_indices;
  Size first;     // the position that the loop starts at, resolved
  Size length;    // of that loop, resolved
  int width = 1;  // the lanes of one register
  int lanes = 1;  // of the main loop: a few registers, so that they hide each other's latency
  /// The rows run through the positions of these, the last fastest.
  Values row_indices;
  int rows = 1;
  bool transposes = false;  // the tile is square, and its rows are neighbours in what it reads
};

/// Plans the scalar code `body`. `stores` are the resolved positions that its results are written to.
VectorPlan plan_vectors(const Frame& frame, const ir::Region& body, const Sizes& stores, bool is_reduction);

/// Whether a loop in `body` takes its length from another loop or a branch there. That rules out lanes,
/// because under a mask such a result is a vector.
bool has_length_from_inner_result(const ir::Region& body);

/// The lanes and rows of a register tile for `columns` by `rows` results.
std::pair<int, int> register_tile(const loops::Machine& machine, ElementType element, double columns,
                                  double rows);

/// The part of a vector loop that covers block `number`, of `length` elements, a multiple of the lanes.
struct Strip {
  Size number;
  std::int64_t length;
};

/// Emits `body` over the plan's vector index, or one strip of it, with that index bound and `frame.lanes`
/// set: wide vectors first, then narrow ones for what is left. `body` is told the mask of the lanes in range.
void emit_vector_loop(Frame& frame, const VectorPlan& plan, const std::optional<Strip>& strip,
                      const std::function<void(Id in_range)>& body);

}  // namespace tdl::schedule
