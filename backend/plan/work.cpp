#include "backend/plan/work.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/upper_bound.h"

namespace tdl::schedule {
namespace {

using ir::Op;
using ir::Size;

constexpr std::int64_t large_store_work =
    6;  // of an element that another core will fetch from this one's cache
constexpr double largest_work = 1e12;

/// As far as they can be told before `outermost` runs. A guess at a size would decide for all sizes.
Size trips_before(const Size& extent, const ir::Operation& outermost) {
  if (ir::is_known_outside(extent, outermost)) return extent;
  const auto most = ir::most_trips_inside(extent, outermost);
  return most.value_or(static_cast<std::int64_t>(ir::estimate(extent)));
}

Size work_in(const ir::Operation& operation, const ir::Operation& outermost, const loops::Machine& machine) {
  const double estimate = ir::estimate_work(operation);
  if (operation.regions.empty() || estimate > largest_work)
    return static_cast<std::int64_t>(std::min(estimate, largest_work));
  const bool is_large_map = operation.kind == ir::Kind::map && !operation.types.empty() &&
                            ir::estimate_bytes(operation.types[0]) >= machine.shared_result_bytes;
  Size work;
  for (const ir::Region& region : operation.regions) {
    Size trip = is_large_map ? large_store_work : 1;
    for (const Op& op : region.operations) trip = trip + work_in(*op, outermost, machine);
    for (const Size& extent : ir::extents_of(region)) trip = trip * trips_before(extent, outermost);
    work = work + trip;
  }
  return work.weight() > 60 ? Size(static_cast<std::int64_t>(
                                  std::max(estimate, static_cast<double>(machine.thread_start_work))))
                            : work;
}

}  // namespace

Size count_work(const ir::Operation& operation, const loops::Machine& machine) {
  return work_in(operation, operation, machine);
}

}  // namespace tdl::schedule
