#pragma once
#include "backend/cuda/device.h"

namespace tdl::cuda {

/// Keeps what a block has read of a long row in shared memory, as far as the device's reaches. A thread takes
/// only what it put there itself, so no barrier is needed. A `step` counts the thread's vectors.
class Stash {
 public:
  /// Reserves the memory for the next launch. Each thread has `steps` vectors of each of the `reads`.
  Stash(Device& device, std::vector<Op> reads, int lanes, std::int64_t threads, const Size& steps);

  bool holds(const Op& read) const;
  /// Of the present row's value.
  void put(const Op& read, const Size& step);
  /// Binds the value in the present row. `read_again` has to do that where the memory did not reach.
  void take(const Op& read, const Size& step, const std::function<void()>& read_again);

 private:
  /// What one step of the reads before `end` takes.
  std::int64_t bytes_before(std::vector<Op>::const_iterator end) const;
  Id fits(const Size& step);
  Id address(const Op& read, const Size& step);

  Device& device_;
  std::vector<Op> reads_;
  int lanes_;
  std::int64_t threads_;
  Size steps_;  // that fit
};

}  // namespace tdl::cuda
