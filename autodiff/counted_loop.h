#pragma once
#include "ir/operation.h"

namespace tdl::autodiff {

/// A `for`, or a `while` whose last carried value counts its trips, seen as a `for`.
struct CountedLoop {
  explicit CountedLoop(const ir::Op& op);

  ir::Value index;
  ir::Size trips;
  // One of each for every carried value.
  ir::Values initial;
  ir::Values parameters;
  ir::Values next;
  ir::Values results;
};

}  // namespace tdl::autodiff
