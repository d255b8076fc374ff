#include "backend/schedule/lower/tasks.h"

#include <algorithm>

#include "ir/analysis.h"

namespace tdl::schedule {
namespace {

/// Waking the threads takes as long as about this many additions in vectors.
constexpr std::int64_t parallel_work = 200'000;
/// With fewer tasks than this, the threads are better used inside each.
constexpr std::int64_t few_tasks = 4;
/// But work shorter than this is better not interrupted to deal it out again.
constexpr std::int64_t long_work = 16'000'000;
constexpr std::int64_t many_tasks = 512;
constexpr double largest_work = 1e12;

/// Keeps the extents that are known before `outermost` runs, and estimates the others.
Size work_in(const ir::Operation& operation, const ir::Operation& outermost) {
  const double estimate = ir::estimate_work(operation);
  if (operation.regions.empty() || estimate > largest_work)
    return static_cast<std::int64_t>(std::min(estimate, largest_work));
  Size work;
  for (const ir::Region& region : operation.regions) {
    Size trip = 1;
    for (const Op& op : region.operations) trip = trip + work_in(*op, outermost);
    for (const Size& extent : ir::extents_of(region)) {
      trip = trip * (ir::is_known_outside(extent, outermost)
                         ? extent
                         : Size(static_cast<std::int64_t>(ir::estimate(extent))));
    }
    work = work + trip;
  }
  return work.weight() > 60 ? Size(static_cast<std::int64_t>(std::max<double>(estimate, parallel_work)))
                            : work;
}

}  // namespace

Size TaskLoops::work_of(const ir::Operation& operation) const {
  return frame_.resolve(work_in(operation, operation));
}

bool TaskLoops::wants_threads(const Size& work) const {
  return !in_parallel_ && work.constant().value_or(parallel_work) >= parallel_work;
}

Size TaskLoops::defer(const Size& extent) { return Size(deferred_.emplace_back(ir::make_index(extent))); }

void TaskLoops::emit_sequential(const Sizes& extents, Sizes counters, const Body& body) {
  if (counters.size() == extents.size()) return body(counters);
  frame_.loop(extents[counters.size()], [&](const Size& counter) {
    if (counters.size() + 2 < extents.size()) frame_.poll();
    Sizes longer = counters;
    longer.push_back(counter);
    emit_sequential(extents, std::move(longer), body);
  });
}

void TaskLoops::emit(const Request& request, const Body& body) {
  const Values deferred = std::exchange(deferred_, {});
  Sizes extents;
  for (const Value& counter : deferred) extents.push_back(ir::extent_of(counter));
  const Size work = request.work * ir::product(extents);
  extents.insert(extents.end(), request.extents.begin(), request.extents.end());
  const Body inner = [&](const Sizes& counters) {
    for (std::size_t k = 0; k < deferred.size(); ++k)
      frame_.define_counter(deferred[k], frame_.evaluate(counters[k]));
    body({counters.begin() + std::ssize(deferred), counters.end()});
  };

  // The leading loops are flattened into one, until there are tasks enough to balance.
  Size tasks = 1;
  std::size_t flattened = 0;
  while (flattened < deferred.size() + request.independent && tasks.constant().value_or(0) < many_tasks) {
    tasks = tasks * ir::maximum(extents[flattened++], 0);
  }
  loops::Builder& code = frame_.code;
  if (wants_threads(work) &&
      tasks.constant().value_or(few_tasks) >=
          (request.has_inner_tasks && work.constant().value_or(long_work) >= long_work ? few_tasks : 2)) {
    const Id worthwhile = frame_.is_non_negative(work - parallel_work, frame_.rows[0]);
    in_parallel_ = true;
    code.parallel(
        frame_.evaluate(tasks), worthwhile, frame_.machine.threads,
        [&](Id task) {
          frame_.poll();
          Sizes counters(flattened);
          for (std::size_t level = flattened; level-- > 0;) {
            if (extents[level] == 1) continue;
            const Id extent = frame_.evaluate(extents[level]);
            counters[level] = frame_.counter(
                level == 0 ? task : code.apply(ir::Primitive::modulo, {task, extent}), extents[level]);
            task = code.apply(ir::Primitive::floor_divide, {task, extent});
          }
          emit_sequential(extents, counters, inner);
        },
        request.note);
    in_parallel_ = false;
  } else if (in_parallel_ || in_outline_ || work.constant().value_or(64) < 64) {
    emit_sequential(extents, {}, inner);
  } else {
    in_outline_ = true;
    code.outline([&] { emit_sequential(extents, {}, inner); }, request.note);
    in_outline_ = false;
  }
}

}  // namespace tdl::schedule
