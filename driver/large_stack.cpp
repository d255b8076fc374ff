#include "driver/large_stack.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <algorithm>
#include <cstddef>

// AddressSanitizer must be told when the stack changes. Without it, these are null.
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom,
                                                             std::size_t size);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** bottom,
                                                              std::size_t* size);

namespace tdl::driver {
namespace {

constexpr std::size_t preferred_size = std::size_t{4} << 30U;
/// What the deepest expression within the limits needs, with room to spare.
constexpr std::size_t needed_size = std::size_t{128} << 20U;
constexpr std::size_t guard_size = std::size_t{1} << 20U;

/// What the sanitizer keeps for the present stack goes to `saved`, or is freed if that is null.
void leave_for(const stack_t& next, void** saved) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, next.ss_sp, next.ss_size);
}

/// Returns the stack that was left.
stack_t arrive(void* saved) {
  const void* bottom = nullptr;
  std::size_t size = 0;
  if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(saved, &bottom, &size);
  return {.ss_sp = const_cast<void*>(bottom), .ss_size = size};
}

void enter(const std::function<int()>* task, int* status) {
  const stack_t previous = arrive(nullptr);
  *status = (*task)();
  leave_for(previous, nullptr);
}

}  // namespace

int run_on_large_stack(const std::function<int()>& task) {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  const std::size_t cap = address_space.rlim_cur;
  const std::size_t size =
      std::clamp(cap / 8, std::min(needed_size, cap / 3), preferred_size) / guard_size * guard_size;
  void* stack = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return task();
  mprotect(stack, guard_size, PROT_NONE);
  madvise(stack, size, MADV_NOHUGEPAGE);

  ucontext_t caller{};
  ucontext_t callee{};
  getcontext(&callee);
  callee.uc_stack.ss_sp = stack;
  callee.uc_stack.ss_size = size;
  callee.uc_link = &caller;
  int status = 0;
  makecontext(&callee, reinterpret_cast<void (*)()>(enter), 2, &task, &status);
  // What swapcontext does, without the warning that AddressSanitizer prints for it.
  volatile bool has_left = false;
  void* saved = nullptr;
  getcontext(&caller);
  if (!has_left) {
    has_left = true;
    leave_for(callee.uc_stack, &saved);
    setcontext(&callee);
  }
  arrive(saved);
  munmap(stack, size);
  return status;
}

}  // namespace tdl::driver
