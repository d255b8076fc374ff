#pragma once
#include "backend/lower/frame.h"

namespace tdl::schedule {

/// Emits the outer loops of nests and roots, and decides which run on threads.
class TaskLoops {
 public:
  struct Request {
    Sizes extents;                // resolved, outermost first
    std::size_t independent = 0;  // how many of the first may run at once
    Size work;                    // of them all, resolved; see `work_of`
    bool has_inner_tasks = false;
    std::string note;
  };
  using Body = std::function<void(const Sizes& counters)>;

  explicit TaskLoops(Frame& frame) : frame_(frame) {}

  /// Whether loops that do this much work would be run on threads, here. The number of threads plays no part,
  /// so that it cannot change the order of a sum.
  bool wants_threads(const Size& work) const;
  bool is_in_parallel() const { return in_parallel_; }
  void emit(const Request& request, const Body& body);
  /// Returns the counter of a loop that the next `emit` puts outermost. Nothing may be emitted before that.
  Size defer(const Size& extent);

  /// About how many additions `operation` costs, as a resolved size.
  Size work_of(const ir::Operation& operation) const;

 private:
  void emit_parallel(const Request& request, const Size& tasks, const Size& work,
                     const std::function<void(Id)>& body);
  void emit_sequential(const Sizes& extents, Sizes counters, const Body& body);

  Frame& frame_;
  Values deferred_;
  bool in_parallel_ = false;
  bool in_outline_ = false;
  /// If set, whether the parallel loop around found too few tasks when it ran, and left the threads to those
  /// in it.
  Id has_spare_threads_ = no_id;
};

}  // namespace tdl::schedule
