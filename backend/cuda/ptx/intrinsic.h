#pragma once
#include <cstdint>

namespace tdl::cuda {

constexpr int warp_size = 32;

/// The `number` of an `intrinsic` instruction.
enum class Intrinsic : std::uint8_t {
  thread,    // its number in the block
  block,     // its number in the grid
  blocks,    // in the grid
  quotient,  // (a, b): of integers that are not negative
  remainder,
  below,            // (a, b): a, which is known to be in 0..b
  position,         // (i64): the thread's place in its nest, which orders faults
  shared_buffer,    // (constant): a pointer to that many elements of the block's, aligned to 16 bytes
  reserved_shared,  // the same, for what the host reserved
  barrier,          // for the block's threads
  warp_barrier,
  shuffle_xor,  // (scalar, i32): the value of the lane whose number differs by those bits
  round_tf32,   // (f32s)
  mma,          // (4 of a, 2 of b, a vector of c): mma.m16n8k8 on rounded operands
};

}  // namespace tdl::cuda
