// What the backward pass of a sequential loop needs, and where each part comes from. One plan covers a loop
// and the loops and `if`s directly inside it, so that no inner loop is run again. A value is had in one of
// three ways.
//
// - A tensor that is changed in place is *restored*. The backward pass is given the last version, and undoes
//   each update from a log of what that overwrote.
// - What is costly, carried, or read from a version that is not yet restored when it is wanted, is *saved*.
// - The rest is *recomputed* from those, which gives the same bits, since it holds no sum.
//
// The plan provides for every value. Removing dead code then leaves only the tapes that are read.
#pragma once
#include <unordered_map>

#include "autodiff/activity.h"

namespace tdl::autodiff {

/// The tape of one value, in the terms of the function being differentiated.
struct TapeLayout {
  ir::Type type;
  std::string name;
  /// A stack is flat, has a cursor, and is sized by a counting run. Any other tape has an axis for each loop.
  bool is_stack = false;
  ir::Values indices;
  ir::Sizes extents;
  /// If set, it has a further row, for what the outermost loop gives at this position.
  std::optional<std::size_t> last_row;
};

/// Positions count a region's operations; its end is the position after the last.
struct RegionPlan {
  /// The carried values, or the outer tensors that a branch takes over.
  ir::Values inputs;
  /// For each restored tensor, the position that takes it over, and whose undoing gives it back.
  std::unordered_map<ir::Value, std::size_t> restored;
  /// The tape of each saved value, and of the elements that each update overwrites.
  std::unordered_map<ir::Value, std::size_t> saved;
  std::unordered_map<const ir::Operation*, std::size_t> logged;
  /// The tensors that are in the next trip's row of a carried value's tape.
  std::unordered_map<ir::Value, std::size_t> saved_by_next;
  /// For each position, the operations to recompute once it is undone.
  std::vector<std::vector<ir::Op>> recomputed;

  bool restores(const ir::Value& value, std::size_t position) const;
};

class TapePlan {
 public:
  TapePlan(const ir::Op& loop, const Activity& activity);

  const RegionPlan& of(const ir::Region& region) const { return regions_.at(&region); }
  /// The tapes used inside a loop or an `if`, or nothing if the backward pass does not enter it.
  const std::vector<std::size_t>* tapes_inside(const ir::Operation& op) const;

  std::vector<TapeLayout> layouts;

 private:
  /// How often a region runs.
  struct Repetition {
    ir::Values indices;
    ir::Sizes extents;
    bool is_rectangular = true;
    bool is_conditional = false;
  };

  void enter(const ir::Op& op, const ir::Values& taken, Repetition repetition);
  void plan(const ir::Region& region, const ir::Values& inputs, const Repetition& repetition);
  std::size_t add_tape(const ir::Type& type, const std::string& name, const Repetition& repetition);
  bool is_invariant(const ir::Size& size) const;
  std::optional<std::size_t> taken_at(const ir::Region& region, const ir::Value& tensor);

  ir::Op root_;
  const Activity& activity_;
  std::unordered_map<const ir::Region*, RegionPlan> regions_;
  std::unordered_map<const ir::Operation*, std::vector<std::size_t>> entered_;
  std::unordered_map<const ir::Region*, std::unordered_map<ir::Value, std::size_t>> last_uses_;
};

}  // namespace tdl::autodiff
