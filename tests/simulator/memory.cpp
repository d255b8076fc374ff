#include "tests/simulator/memory.h"

#include <fmt/core.h>

namespace tdl::simulator {

void Region::reset(Word address, Word bytes) {
  base = address;
  size = bytes;
  words.assign((bytes + sizeof(Word) - 1) / sizeof(Word), poison);
}

Region& GlobalMemory::allocate(Word bytes, int device, Word alignment) {
  constexpr std::size_t most_slots = std::size_t{1} << (60 - global_slot_bits);
  if (bytes > capacity - used_) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  // Slots are reused as late as possible, so that a dangling pointer stays dangling.
  for (std::size_t tried = 0; next_slot_ < slots_.size() && slots_[next_slot_]; ++tried) {
    if (tried == most_slots) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
    next_slot_ = (next_slot_ + 1) % most_slots;
  }
  if (next_slot_ == slots_.size()) slots_.emplace_back();
  Region& region = *(slots_[next_slot_] = std::make_unique<Region>());
  region.reset(window(Space::global) + (Word{next_slot_} << global_slot_bits) + alignment, bytes);
  region.device = device;
  next_slot_ = (next_slot_ + 1) % most_slots;
  used_ += bytes;
  return region;
}

void GlobalMemory::release(Word address) {
  used_ -= find(address)->size;
  slots_[(address - window(Space::global)) >> global_slot_bits].reset();
}

std::byte* GlobalMemory::bytes_at(Word address, Word bytes) const {
  Region* region = find(address);
  if (region == nullptr || !region->holds(address, bytes)) {
    throw Failure{CUDA_ERROR_INVALID_VALUE,
                  fmt::format("the {} bytes at {:#x} are not inside a device allocation", bytes, address)};
  }
  return region->data() + (address - region->base);
}

}  // namespace tdl::simulator
