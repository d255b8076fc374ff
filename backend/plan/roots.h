#pragma once
#include <optional>
#include <vector>

#include "backend/loops/machine.h"
#include "ir/operation.h"

namespace tdl::schedule {

/// Nests that share an axis and run tile by tile under one loop over it, so that what passes between them
/// stays in cache.
struct Root {
  struct Member {
    ir::Op op;
    ir::Value index;  // that runs along the axis
    /// Whether it reduces over the axis, so that each tile gives only a partial result.
    bool crosses = false;
    /// The positions of the axis that one step of the index covers. It divides the tile.
    std::int64_t granule = 1;

    /// The axis of its results that the index makes.
    std::size_t axis() const;
    /// The reduction, if it crosses.
    const ir::Operation& reduction() const;
  };
  std::vector<Member> members;
  ir::Size extent;
  std::int64_t tile = 1;

  /// If set, `tile` is only typical, and the length is this variable, which is given the value of `fitted`.
  ir::Value variable;
  ir::Size fitted;

  ir::Size length() const { return variable ? ir::Size(variable) : tile; }
  ir::Size tile_count() const { return floor_divide(extent + length() - 1, length()); }
};

/// One operation, or the members of a root.
struct Step {
  std::vector<ir::Op> operations;
  std::optional<Root> root;
};

/// Whether it neither checks, overwrites nor has an effect, so that it may run whenever its operands exist.
bool is_movable(const ir::Operation& operation);

/// A step for each operation, as they stand.
std::vector<Step> plain_steps(const ir::Region& region);

/// The region's operations in an order to run them, grouped under roots where that pays. Nothing moves
/// across a check, an effect or an operation that overwrites.
std::vector<Step> plan_steps(const ir::Region& region, const loops::Machine& machine);

/// What one tile of a root computes, as ordinary IR.
struct Tile {
  ir::Value number;  // an index
  ir::Size start;
  /// With a tile of 1 the axis is dropped instead, and there is no length.
  std::optional<ir::Size> length;
  ir::Values inputs;  // the outer tensors that the body's parameters stand for
  ir::Region body;
};

/// The body yields the tile's part of each of `outputs`, which are members' results.
Tile make_tile(const Root& root, const ir::Values& outputs);

}  // namespace tdl::schedule
