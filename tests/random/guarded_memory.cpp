#include "tests/random/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace tdl::testing {
namespace {

constexpr std::byte poison{0xFF};
constexpr std::size_t temporary_alignment = 64;

class GuardedHeap {
 public:
  std::byte* allocate(std::size_t bytes, std::size_t alignment, Edge edge) {
    const std::scoped_lock lock(mutex_);
    const std::size_t padded = (bytes + alignment - 1) / alignment * alignment;
    const std::size_t capacity = std::bit_ceil(std::max(padded, page_));
    std::vector<std::byte*>& spare = spare_[capacity];
    if (spare.empty()) spare.push_back(map(capacity));
    std::byte* pages = spare.back();
    spare.pop_back();
    std::byte* memory = edge == Edge::start ? pages : pages + capacity - padded;
    std::fill_n(memory, padded, poison);
    live_[memory] = {pages, capacity, bytes, padded};
    return memory;
  }

  void release(std::byte* memory) {
    const std::scoped_lock lock(mutex_);
    const Block block = live_.at(memory);
    live_.erase(memory);
    // Alignment leaves a gap that no page guards.
    if (std::any_of(memory + block.bytes, memory + block.padded,
                    [](std::byte byte) { return byte != poison; }))
      std::abort();
    std::fill_n(memory, block.bytes, poison);
    spare_[block.capacity].push_back(block.pages);
  }

 private:
  struct Block {
    std::byte* pages;
    std::size_t capacity;
    std::size_t bytes;
    std::size_t padded;
  };

  std::byte* map(std::size_t capacity) const {
    void* all = mmap(nullptr, capacity + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::byte* pages = static_cast<std::byte*>(all) + page_;
    if (all == MAP_FAILED || mprotect(pages, capacity, PROT_READ | PROT_WRITE) != 0) std::abort();
    return pages;
  }

  std::size_t page_ = sysconf(_SC_PAGESIZE);
  std::mutex mutex_;
  std::map<std::size_t, std::vector<std::byte*>> spare_;
  std::map<std::byte*, Block> live_;
};

GuardedHeap& heap() {
  static GuardedHeap only;  // compiled code has no other way to reach it
  return only;
}

}  // namespace

Tensor guarded_like(const Tensor& model, Edge edge) {
  std::byte* memory = heap().allocate(model.bytes(), byte_size(model.element), edge);
  return {model.element, model.shape, {memory, [](std::byte* data) { heap().release(data); }}};
}

extern "C" void* __wrap_tdl_allocate(std::int64_t count, std::int64_t element_size) {
  if (count < 0) return nullptr;
  return heap().allocate(count * element_size, temporary_alignment, Edge::end);
}

extern "C" void __wrap_tdl_release(void* memory) { heap().release(static_cast<std::byte*>(memory)); }

}  // namespace tdl::testing
