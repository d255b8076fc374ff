#pragma once
#include <unordered_set>

#include "ir/operation.h"

namespace tdl::autodiff {

/// Finds the *active* values of a region: those that vary with its parameters and that its first
/// `result_count` results vary with. Nothing else needs a derivative.
class Activity {
 public:
  Activity(const ir::Region& region, std::size_t result_count);

  bool is_active(const ir::Value& value) const { return active_.contains(value); }
  /// Whether the operation gives an active result or adds to an active accumulator.
  bool touches(const ir::Op& op) const;
  /// Whether `value` is a product whose only use is to be summed.
  bool is_summed(const ir::Value& value) const { return summed_.contains(value); }

 private:
  std::unordered_set<ir::Value> active_;
  std::unordered_set<ir::Value> summed_;
};

/// Whether it sums floats anywhere, so that two runs of it may round differently.
bool has_float_sum(const ir::Region& region);

}  // namespace tdl::autodiff
