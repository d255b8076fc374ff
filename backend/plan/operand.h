#pragma once
#include "ir/builder.h"

namespace tdl::schedule {

/// One factor of a contraction, as a function of the indices around it.
class Operand {
 public:
  /// An axis of the operand at its own size: one index, or a window such as `2 * y + r`.
  struct Axis {
    ir::Values indices;
    ir::Value carrier;  // one with coefficient 1
    ir::Size position;  // counts from 0
    ir::Size extent;
  };

  /// `scope` holds the indices and operations around `value`. The factor is 0 unless the `guards` that
  /// mention only its own indices are `>= 0`.
  Operand(const ir::Region& scope, const ir::Value& value, const ir::Sizes& guards);

  bool uses(const ir::Value& index) const;
  bool takes_guard(const ir::Size& guard) const;
  bool has_guard(const ir::Size& guard) const;
  /// Whether it is just a read, by affine indices.
  bool is_plain() const;
  /// The distance in elements between neighbours along `index` in the largest tensor that it reads.
  std::optional<ir::Size> stride(const ir::Value& index) const;
  const Axis& axis_of(const ir::Value& index) const;
  double estimate_size() const;

  /// A stored copy, and where in it the factor is, in terms of the old indices.
  struct Stored {
    ir::Value tensor;
    ir::Sizes index;
  };
  struct Arrangement {
    ir::Values order;  // of the axes, by their indices
    /// If `panel` is not 0, the last axis is cut into panels that wide, whose number comes after the first
    /// `leading` indices.
    std::size_t leading = 0;
    int panel = 0;
    /// Whether the last index must step by one element. A strided window is then dealt into its phases.
    bool has_unit_step = false;
  };
  /// Emits a copy. `outer` renames the values from outside the scope. Declines if a read cannot be proved
  /// safe outside the nest.
  std::optional<Stored> store(ir::Builder& builder, const std::function<ir::Value(const ir::Value&)>& outer,
                              const Arrangement& arrangement, bool was_guarded) const;

  const ir::Value& value() const { return value_; }

 private:
  void find_axes();
  /// How many of the last `axes` follow each other in memory, and are too short to be transposed unless
  /// merged.
  std::ptrdiff_t short_run(std::span<const Axis* const> axes) const;

  ir::Value value_;
  ir::Region slice_;  // its indices, and the operations that compute it
  ir::Values scope_indices_;
  ir::Sizes guards_;
  std::vector<Axis> axes_;
};

}  // namespace tdl::schedule
