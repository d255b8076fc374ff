#pragma once
#include "backend/cuda/kernels/space.h"
#include "backend/cuda/plan/contraction.h"

namespace tdl::cuda {

using Rows = std::vector<schedule::Row>;

/// A space whose vectors are `lanes` consecutive positions, if that helps, or else single ones.
Space regular_space(Device& device, const Values& indices, const Accesses& accesses, int lanes);
/// Binds a position that is less than `space`'s count rounded up to whole tiles.
void bind_in_tile(const Space& space, Frame& frame, const Size& position, std::int64_t tile);

/// Brings one factor's terms from global to shared memory, where they lie term by term.
class Stage {
 public:
  Stage(Device& device, const Contraction& contraction, std::size_t side, const Tiling& tiling, int lanes);

  /// Starts on the tile that has the factor's positions from `number` times its width on.
  void start(const Size& number);
  /// Only starts the loads. Whatever waits for them is left to `store`.
  void load(const Size& step);
  void store(const Size& copy);
  Id address(const Size& copy, const Size& row, const Size& column);

 private:
  /// A vector that the thread brings on each step.
  struct Piece {
    Size own;  // these two count vectors, within the tile
    Size depth;
    Rows fixed;
    Rows present;
  };

  Space space_of(const Values& indices, bool is_running, int lanes);
  const Space& running() const { return factor_.runs_along_depth ? depth_ : own_; }
  std::size_t early_operations() const;
  Size row_of(const Size& term) const;
  void within(Rows& rows, const std::function<void()>& body) { running().with_row(rows, body); }

  Device& device_;
  Frame& frame_;
  const Contraction::Factor& factor_;
  const Tiling& tiling_;
  std::int64_t width_;
  std::int64_t pitch_;
  ir::Region guarded_;
  Accesses accesses_;
  Space own_;
  Space depth_;
  Buffer shared_;
  std::vector<Piece> pieces_;
};

}  // namespace tdl::cuda
