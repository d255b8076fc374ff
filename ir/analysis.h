#pragma once
#include <unordered_set>

#include "ir/operation.h"

namespace tdl::ir {

/// A guess at a size for weighing choices, never below 1. It is exact for a constant.
double estimate(const Size& size);
double estimate(const Sizes& sizes);
double estimate_bytes(const Type& type);
bool is_constant(const Sizes& sizes);

/// Whether the sizes are known before `operation` runs, once `indices` are given.
bool is_known_outside(const Size& size, const Operation& operation, const Values& indices = {});
bool is_known_outside(const Sizes& sizes, const Operation& operation, const Values& indices = {});
/// Whether `size` holds a value that `operation` computes, and not only indices and outer values.
bool is_computed_inside(const Size& size, const Operation& operation);

/// About how many additions one evaluation costs.
double estimate_work(const Operation& operation);
double estimate_work(const Region& region);

/// Whether it makes no tensor and has no effect, here or in its regions.
bool is_scalar_code(const Operation& operation);
bool holds_only_scalar_code(const Region& region);
bool contains(const Region& region, Kind kind);

/// Whether the body of a reduction yields the result of an `if` in it, whose other branch is just the
/// identity.
bool is_guarded_term(const Region& body, Reducer reducer);

/// Such a body, with that `if` replaced by its first branch.
Region without_guard(Region body);

/// For a reduction over one index whose term is guarded only by limits on that index, such as `j <= i`: the
/// limits, each `>= 0` with the index's coefficient 1 or -1. Otherwise empty.
Sizes range_limits(const Operation& reduction);

/// The values that depend on some given ones.
class Dependents {
 public:
  /// Follows `sources` through the region, and those nested in it.
  Dependents(const Region& region, const Values& sources);

  bool include(const Value& value) const;
  bool include(const Size& size) const;
  bool include(const Sizes& sizes) const;
  /// Whether the operation uses any of them.
  bool include(const Operation& operation) const;

 private:
  std::unordered_set<Value> values_;
};

/// Whether computing the element of `map` at `index`, instead of reading it, would leave a `bound` in the
/// index unused, and so lose its error.
bool would_drop_bound(const Value& map, const Sizes& index);
bool has_bound(const Size& size);

/// The operations directly in `region` that computing `values` needs, in order.
std::vector<Op> slice_for(const Region& region, const Values& values);

/// The region without those of its own operations that nothing needs.
Region without_dead_operations(Region region);

/// Whether `value` is used inside the operation, and not only as an operand.
bool is_used_in_regions(const Operation& op, const Value& value);

}  // namespace tdl::ir
