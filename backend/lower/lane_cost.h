#pragma once
#include "backend/lower/frame.h"
#include "ir/analysis.h"

namespace tdl::schedule {

constexpr double horizontal_cost = 10;  // of combining a vector's lanes

/// A `read` or an `add_to`.
bool is_access(const ir::Operation& operation);
/// Where in its buffer an access falls, resolved; 0 if it has no buffer yet, which serves only for estimates.
Size position_of(const Frame& frame, const ir::Operation& access, std::size_t row = 0);

/// Estimates the cycles of scalar code whose lanes run along one index.
class LaneCost {
 public:
  LaneCost(const Frame& frame, const ir::Region& body, const Value& index, int width)
      : frame_(frame), index_(index), width_(width), dependents_(body, {index}) {}

  const ir::Dependents& dependents() const { return dependents_; }
  /// 0 or 1 if the lanes are that far apart, and otherwise 2.
  int stride(const Size& position) const;
  double of_store(const Size& position) const { return stride(position) == 1 ? 1 : 2 * width_; }
  /// Also adds to the two totals below.
  double of(const ir::Region& region);

  double gather_cost = 0;
  double varying_work = 0;  // of one pass through the code, counting each loop's body once

 private:
  bool is_shuffled_load(const Size& position) const;
  double of(const ir::Operation& operation);

  const Frame& frame_;
  Value index_;
  int width_;
  ir::Dependents dependents_;
};

}  // namespace tdl::schedule
