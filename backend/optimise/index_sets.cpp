#include "backend/optimise/index_sets.h"

#include <algorithm>

#include "ir/analysis.h"

namespace tdl::schedule {

using namespace ir;

const Values& IndexSets::of(const Value& value) {
  if (const auto known = sets_.find(value.op()); known != sets_.end()) return known->second;
  Values indices = is_index(value) ? Values{value} : Values{};
  for (const Value& used : value.op()->free_values) indices = united(indices, of(used));
  return sets_[value.op()] = std::move(indices);
}

bool IndexSets::depends(const Value& value, const Value& index) {
  const Values& indices = of(value);
  return std::binary_search(indices.begin(), indices.end(), index);
}

Values united(const Values& left, const Values& right) {
  Values both;
  std::set_union(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(both));
  return both;
}

double trips_only_in(const Values& left, const Values& right) {
  double trips = 1;
  for (const Value& index : left)
    trips *= std::ranges::count(right, index) > 0 ? 1 : estimate(extent_of(index));
  return trips;
}

}  // namespace tdl::schedule
