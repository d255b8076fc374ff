#include "backend/lower/tasks.h"

#include <algorithm>

#include "backend/plan/short_sizes.h"
#include "backend/plan/work.h"
#include "ir/analysis.h"
#include "ir/prover.h"

namespace tdl::schedule {
namespace {

/// With fewer tasks than this, the threads are better used inside each.
constexpr std::int64_t few_tasks = 4;
/// But work shorter than this is better not interrupted to deal it out again.
constexpr std::int64_t long_work = 16'000'000;
constexpr std::int64_t many_tasks = 512;

/// Whether calling a function for it would cost as much as doing it.
bool is_brief(const Size& work) {
  constexpr std::int64_t call_work = 64;
  return ir::estimate(work) < call_work && known_limit(work);
}

}  // namespace

Size TaskLoops::work_of(const ir::Operation& operation) const {
  return frame_.resolve(count_work(operation, frame_.machine));
}

bool TaskLoops::wants_threads(const Size& work) const {
  if (frame_.lanes > 1 || frame_.unrolls) return false;
  if (in_parallel_)
    return has_spare_threads_ != no_id &&
           ir::estimate(work) >= static_cast<double>(frame_.machine.thread_start_work);
  return !ir::is_free_of_data(work) || !ir::proves_non_negative(frame_.machine.thread_start_work - 1 - work);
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

void TaskLoops::emit_parallel(const Request& request, const Size& tasks, const Size& work,
                              const std::function<void(Id)>& body) {
  loops::Builder& code = frame_.code;
  const auto reaches = [&](const Size& size, std::int64_t least) {
    return frame_.is_non_negative(size - least, frame_.rows[0]);
  };
  Id worthwhile = code.both(has_spare_threads_, reaches(work, frame_.machine.thread_start_work));
  Id spare = no_id;
  if (!in_parallel_ && request.has_inner_tasks && !tasks.constant() &&
      ir::estimate(work) >= 2 * static_cast<double>(frame_.machine.thread_start_work) * ir::estimate(tasks)) {
    const Id needed = code.apply(ir::Primitive::select,
                                 {reaches(work, long_work), code.integer(few_tasks), code.integer(2)});
    spare = code.apply(ir::Primitive::less, {frame_.evaluate(tasks), needed});
    worthwhile = code.both(worthwhile, code.apply(ir::Primitive::bit_not, {spare}));
  }
  if (frame_.plans != nullptr) frame_.plans->remark(in_parallel_ ? "threads if spare" : "threads");
  const bool was_in_parallel = std::exchange(in_parallel_, true);
  std::swap(has_spare_threads_, spare);
  code.parallel(frame_.evaluate(tasks), worthwhile, frame_.machine.threads, body, request.note);
  has_spare_threads_ = spare;
  in_parallel_ = was_in_parallel;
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
    emit_parallel(request, tasks, work, [&](Id task) {
      frame_.poll();
      const Sizes leading(extents.begin(), extents.begin() + static_cast<std::ptrdiff_t>(flattened));
      emit_sequential(extents, frame_.split_counter(task, leading), inner);
    });
  } else if (in_parallel_ || in_outline_ || frame_.lanes > 1 || frame_.unrolls || is_brief(work)) {
    emit_sequential(extents, {}, inner);
  } else {
    in_outline_ = true;
    code.outline([&] { emit_sequential(extents, {}, inner); }, request.note);
    in_outline_ = false;
  }
}

}  // namespace tdl::schedule
