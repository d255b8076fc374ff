#pragma once
#include "ir/size.h"

namespace tdl::ir {

/// While one exists, this thread's builders fold and prove only what types need: constants, sums and products
/// of integers, and plain arithmetic on sizes. What they build is the reference that folding is tested
/// against.
class LiteralBuilding {
 public:
  LiteralBuilding();
  LiteralBuilding(const LiteralBuilding&) = delete;
  LiteralBuilding& operator=(const LiteralBuilding&) = delete;
  ~LiteralBuilding();

  static bool is_on();
  /// Whether a builder must assume nothing of `size`.
  static bool hides(const Size& size);
};

}  // namespace tdl::ir
