#include "backend/cuda/kernels/stash.h"

#include <algorithm>

namespace tdl::cuda {
namespace {

std::int64_t element_size(const Op& read) {
  return static_cast<std::int64_t>(byte_size(read->types[0].element));
}

}  // namespace

Stash::Stash(Device& device, std::vector<Op> reads, int lanes, std::int64_t threads, const Size& steps)
    : device_(device), reads_(std::move(reads)), lanes_(lanes), threads_(threads) {
  const Size granted = device.reserve_shared(steps * bytes_before(reads_.end()));
  steps_ = device.frame.counter(device.frame.evaluate(ir::floor_divide(granted, bytes_before(reads_.end()))),
                                steps + 1);
}

bool Stash::holds(const Op& read) const { return std::ranges::count(reads_, read) > 0; }

std::int64_t Stash::bytes_before(std::vector<Op>::const_iterator end) const {
  std::int64_t bytes = 0;
  for (const Op& read : std::span(reads_.begin(), end)) bytes += element_size(read);
  return bytes * lanes_ * threads_;
}

Id Stash::fits(const Size& step) {
  return device_.frame.is_non_negative(steps_ - 1 - step, device_.frame.rows[0]);
}

Id Stash::address(const Op& read, const Size& step) {
  const Size start = steps_ * (bytes_before(std::ranges::find(reads_, read)) / element_size(read));
  const Id memory =
      device_.intrinsic(Intrinsic::reserved_shared, {}, loops::Type{read->types[0].element, 1, true});
  return device_.frame.code.offset(
      memory, device_.frame.evaluate(start + (step * threads_ + device_.thread()) * lanes_));
}

void Stash::put(const Op& read, const Size& step) {
  loops::Builder& code = device_.frame.code;
  code.branch(fits(step), [&] {
    code.store(address(read, step), code.widen(device_.frame.scalar(Value(read)), lanes_));
  });
}

void Stash::take(const Op& read, const Size& step, const std::function<void()>& read_again) {
  Frame& frame = device_.frame;
  const Id value =
      frame.code.variable(frame.code.constant(Scalar::from_integer(read->types[0].element, 0), lanes_));
  frame.code.branch(
      fits(step), [&] { frame.code.set(value, frame.code.load(address(read, step), lanes_)); },
      [&] {
        read_again();
        frame.code.set(value, frame.scalar(Value(read)));
      });
  frame.rows[0].scalars[Value(read)] = frame.code.get(value);
}

}  // namespace tdl::cuda
