#pragma once
#include "backend/lower/frame.h"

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
  /// Comparisons that change at most once along the vector loop, as at a stencil's border. Vectors away from
  /// those places get a copy of the body with no masks.
  std::vector<Op> borders;

  double cost = 0;  // about the operations on whole registers that the nest takes
  /// The inner indices that lanes do not run along, and why.
  std::vector<std::pair<Value, std::string>> declined;
};

/// Plans the scalar code `body`. `stores` are the resolved positions that its results are written to.
VectorPlan plan_vectors(const Frame& frame, const ir::Region& body, const Sizes& stores, bool is_reduction);

/// Whether a loop in `body` takes its length from another loop or a branch there. That rules out lanes,
/// because under a mask such a result is a vector.
bool has_length_from_inner_result(const ir::Region& body);

}  // namespace tdl::schedule
