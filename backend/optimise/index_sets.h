#pragma once
#include <unordered_map>

#include "ir/operation.h"

namespace tdl::schedule {

/// The indices of enclosing loops that each value depends on, through data too.
class IndexSets {
 public:
  /// Sorted.
  const ir::Values& of(const ir::Value& value);
  bool depends(const ir::Value& value, const ir::Value& index);

 private:
  std::unordered_map<ir::Op, ir::Values> sets_;
};

ir::Values united(const ir::Values& left, const ir::Values& right);
/// About how many values the indices in `left` but not in `right` take together.
double trips_only_in(const ir::Values& left, const ir::Values& right);

}  // namespace tdl::schedule
