#pragma once
#include <array>

#include "backend/interpreter/frame.h"

namespace tdl::interpreter {

/// A step that applies `primitive` to `operands`, the last of which has the type `type`.
Step primitive_step(ir::Primitive primitive, ElementType type, const Slots& operands, ElementType result_type,
                    Slot* result);

/// Adds numbers in blocks, and the blocks pairwise, so that the error grows with the logarithm of their
/// count.
class PairwiseSum {
 public:
  void add(double number) {
    block_ += number;
    if (++count_ % block_size == 0) carry();
  }
  double total() const;

 private:
  static constexpr std::uint64_t block_size = 32;
  void carry();

  double block_ = 0;
  std::uint64_t count_ = 0;
  std::array<double, 64> levels_;  // level k is in use where bit k of the number of full blocks is set
};

/// Adds to the elements of an f32 tensor in 64 bits. It costs in proportion to the additions, however large
/// the tensor is.
class WideTotals {
 public:
  explicit WideTotals(const Tensor& tensor) : tensor_(tensor) {}

  void add(std::int64_t position, double number);
  /// Rounds the totals into the tensor, and starts afresh.
  void finish();

 private:
  const Tensor& tensor_;
  std::int64_t count_ = 0;
  std::unordered_map<std::int64_t, double> sparse_;
  std::vector<double> dense_;  // every element, once enough have been added to pay for it
};

}  // namespace tdl::interpreter
