#pragma once
#include <unordered_map>

#include "backend/plan/roots.h"

namespace tdl::schedule {

/// Which tensors live in the same memory, once operations work in place.
class Origins {
 public:
  /// The earlier tensor whose memory `tensor` takes over or shares, or null if it needs its own.
  ir::Value predecessor(const ir::Value& tensor);
  /// The first tensor to live in that memory.
  ir::Value of(const ir::Value& tensor);

 private:
  std::unordered_map<ir::Value, ir::Value> origins_;
};

/// When the memory that a region's steps make or use is last needed.
class Lifetimes {
 public:
  Lifetimes(const ir::Region& region, const std::vector<Step>& steps, Origins& origins);

  /// The step that makes `value`, if the region does.
  std::optional<std::size_t> step_of(const ir::Value& value) const;
  /// The last step that uses `value`, or for a tensor its origin's memory. Past the last step if it is
  /// yielded.
  std::optional<std::size_t> last_use(const ir::Value& value) const;
  /// Whether `origin` may be computed straight into the memory that `occupant` lives in.
  bool may_overwrite(const ir::Value& origin, const ir::Value& occupant) const;
  /// Whether a loop overwrites every element of `tensor` before anything reads one.
  bool is_overwritten(const ir::Value& tensor) const;
  /// Whether the new elements of `update` may be computed straight into their slice, ahead of it.
  bool may_fill_early(const ir::Op& update) const;
  /// Whether the region touches `tensor` only by `read`, so that it need not be dense.
  bool is_only_read(const ir::Value& tensor) const;
  /// Whether the region's own `copy` operations are all that use `tensor`.
  bool is_only_copied(const ir::Value& tensor) const;

 private:
  const ir::Region& region_;
  const std::vector<Step>& steps_;
  Origins& origins_;
  std::unordered_map<const ir::Operation*, std::size_t> step_of_;
  std::unordered_map<ir::Value, std::size_t> last_use_;
};

}  // namespace tdl::schedule
