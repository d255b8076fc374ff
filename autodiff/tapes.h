#pragma once
#include "autodiff/primal.h"
#include "autodiff/tape_plan.h"
#include "ir/control.h"

namespace tdl::autodiff {

/// The tapes of one run of a sequential loop. They are tensors that the loop carries and updates.
class Tapes {
 public:
  /// Emits the loop, recording, and binds its results. A `while`, or a loop whose tapes have no size that is
  /// known beforehand, is first run once to count. That run has the effects.
  Tapes(const ir::Op& loop, Primal& primal, const Activity& activity);

  /// What was recorded on the trip that the loop indices now stand for. Trips are loaded last to first.
  ir::Value load(std::size_t tape);
  /// The cursors that a loop or an `if` moves.
  ir::Variables cursors_inside(const ir::Operation& op);

  const TapePlan plan;

 private:
  void allocate();
  ir::Values replay(const ir::Op& op);
  ir::Values record(const ir::Region& region, const ir::Values& arguments);
  void store(std::size_t tape, const ir::Value& value);
  ir::Variables variables_inside(const ir::Operation& op);

  Primal& primal_;
  ir::Builder& builder_;
  bool may_diverge_;
  ir::Values tapes_;    // empty while counting
  ir::Values cursors_;  // empty but for stacks
};

}  // namespace tdl::autodiff
