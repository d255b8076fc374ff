// Simulated memory. No address in it is one that the host can dereference, and each variable or allocation
// has a slot of its own, so that running off one never lands in another.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/driver_api.h"

namespace tdl::simulator {

using Word = std::uint64_t;

/// What a driver call returns, and the reason that the real driver would keep to itself.
struct Failure {
  CUresult code;
  std::string reason;
};

/// The top four bits of a generic address.
enum class Space : std::uint8_t { generic = 0, global = 4, shared = 5, local = 6 };

constexpr Word window(Space space) { return static_cast<Word>(space) << 60; }

/// An address is a slot number, then this many bits within the slot.
constexpr int global_slot_bits = 40, small_slot_bits = 20;

/// A NaN as a float of either width, and far out of range as an index.
constexpr Word poison = 0xFFF7'A5A5'FFF7'A5A5;

struct Region {
  Word base = 0;
  Word size = 0;
  std::vector<Word> words;
  /// For each four bytes, who last wrote and read them, and when. Empty where races are not looked for.
  std::vector<Word> writes, reads;
  int device = 0;
  bool is_constant = false;

  /// Makes this `bytes` bytes of poison.
  void reset(Word address, Word bytes);
  std::byte* data() { return reinterpret_cast<std::byte*>(words.data()); }
  bool holds(Word address, Word bytes) const { return bytes <= size && address - base <= size - bytes; }
};

class GlobalMemory {
 public:
  static constexpr Word capacity = Word{4} << 30;

  /// The address has the alignment asked for and no more.
  Region& allocate(Word bytes, int device, Word alignment = 256);
  void release(Word address);
  Word used() const { return used_; }

  /// The live allocation in whose slot an address lies, or null.
  Region* find(Word address) const {
    const Word slot = (address - window(Space::global)) >> global_slot_bits;
    return slot < slots_.size() ? slots_[slot].get() : nullptr;
  }

  /// For the driver's copies, which refuse a range that is not inside one allocation.
  std::byte* bytes_at(Word address, Word bytes) const;

 private:
  std::vector<std::unique_ptr<Region>> slots_;
  std::size_t next_slot_ = 0;
  Word used_ = 0;
};

}  // namespace tdl::simulator
