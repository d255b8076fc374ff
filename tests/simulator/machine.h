// Runs kernels, a block at a time. A thread keeps its fiber only while it waits for others, and it runs as
// far ahead of them as it may, in an order that changes at every barrier.
#pragma once
#include <boost/context/fiber.hpp>
#include <deque>
#include <optional>
#include <random>

#include "tests/simulator/traffic.h"

namespace tdl::simulator {

class Machine;

struct Thread {
  /// A `cp.async` that has not been waited for.
  struct Copy {
    Word destination;
    std::size_t bytes;
    std::array<std::byte, 16> data;
    Word group;
  };

  Machine& machine;
  unsigned index = 0;  // in its block
  const Function* function = nullptr;
  std::vector<Region> locals;  // by slot
  std::deque<Copy> copies;
  Word committed_groups = 0;

  /// Where it waits.
  const Instruction* instruction = nullptr;
  Word* frame = nullptr;
  std::uint32_t members = 0;

  std::vector<std::vector<Word>> frames;  // by depth of call
  std::size_t depth = 0;
  boost::context::fiber fiber, scheduler;

  Word& operand(int k) const { return frame[instruction->operands[k]]; }

  /// Ends the launch, saying which thread was on which line.
  [[noreturn]] void fail(const Instruction* at, CUresult code, const std::string& reason) const;
};

/// A lane that takes no part is null.
using Lanes = std::array<Thread*, warp_size>;

struct Launch {
  const Function* kernel = nullptr;
  Extents grid{}, block{};
  Word dynamic_shared_bytes = 0;
  std::vector<Word> constants;  // the kernel's, with the arguments filled in
  int device = 0;
};

class Machine {
 public:
  explicit Machine(unsigned seed) : random_(seed) {}

  /// Throws a Failure if a thread fails.
  void run(Launch launch);

  /// Waits for the lanes in `members` that have not exited. `act` runs once, when all have come.
  void meet_warp(Thread& thread, const Instruction* at, Word* frame, std::uint32_t members,
                 void (*act)(const Lanes&));
  /// The same for the block. Returns how many of the threads that came voted true, and how many came.
  std::pair<unsigned, unsigned> meet_block(Thread& thread, const Instruction* at, bool vote);

  /// Records who touches memory and when. It is never less than `launch_stamp()` in this launch.
  Word stamp(const Thread& thread) const { return clock_ << thread_bits | thread.index; }
  Word launch_stamp() const { return launch_time_ << thread_bits; }
  /// Whether a barrier, or being the same thread, puts an earlier access before this thread's.
  bool is_ordered(Word stamp, const Thread& thread) const {
    const Word time = stamp >> thread_bits, other = stamp & ((1 << thread_bits) - 1);
    if (time < launch_time_ || is_fenced_) return true;
    if (time < block_time_) return false;
    return time < barrier_time_ || other == thread.index ||
           (other / warp_size == thread.index / warp_size && time < warps_[other / warp_size].barrier_time);
  }
  std::string describe(Word stamp) const;
  void order_warp(const Thread& thread) { warps_[thread.index / warp_size].barrier_time = ++clock_; }
  /// A block that builds its own ordering from fences and atomics is beyond the search for races.
  void fence() { is_fenced_ = true; }

  const Launch& launch() const { return launch_; }

  GlobalMemory memory;
  std::optional<Traffic> traffic;  // if set, each launch reports its own on standard error
  std::vector<Region> shared;      // by slot

 private:
  static constexpr int thread_bits = 10;

  struct Warp {
    std::uint32_t live = 0, waiting = 0;
    Lanes lanes{};
    std::array<void (*)(const Lanes&), warp_size> actions{};
    Word barrier_time = 0;
  };

  void run_block(const Extents& position);
  void shuffle_order();
  Thread& idle_thread();
  void work(Thread& thread);
  void run_thread(Thread& thread);
  void suspend(Thread& thread);
  void release_warp(Warp& warp, unsigned lane);
  void release_block();
  Failure deadlock() const;

  std::minstd_rand random_;
  Launch launch_;
  std::deque<Thread> threads_;
  std::vector<Thread*> idle_, ready_;
  std::vector<unsigned> order_;  // of the block's threads
  std::vector<unsigned> unstarted_;
  std::vector<Warp> warps_;
  std::vector<Thread*> at_barrier_;  // by index
  const Instruction* barrier_ = nullptr;
  unsigned live_ = 0, arrived_ = 0, votes_ = 0;
  std::pair<unsigned, unsigned> tally_;
  Word clock_ = 0, launch_time_ = 0, block_time_ = 0, barrier_time_ = 0;
  bool is_fenced_ = false;
  std::optional<Failure> failure_;
};

/// The handlers that only the parser can give their operands: a distance to jump, or an index into `calls`.
const Instruction* jump(const Instruction* instruction, Word* frame, Thread& thread);
const Instruction* jump_if(const Instruction* instruction, Word* frame, Thread& thread);
const Instruction* call(const Instruction* instruction, Word* frame, Thread& thread);

}  // namespace tdl::simulator
