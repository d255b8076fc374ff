/* Calls each export of a library on a guarded stack of the size that its header promises. The test writes
 * stack.tdl, whose exports all take a vector and an index, and give a number. */
#define _GNU_SOURCE
#include "stack.h"

#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "check.h"

enum { STACK_BYTES = 32000, GUARD_BYTES = 16 << 20, N = 1 << 18, LEAVES = 1500 };
static float x[N];

static void call_each(void) {
  int64_t size = N, at = 0, shape = N;
  float result = 0;
  void* const arguments[] = {&size, x, &at, &result};
  for (int function = 0; function < 4; ++function) {
    CHECK(stack_tdl_infer(function, arguments, &shape) == 0);
    CHECK(stack_tdl_shapes(function, arguments, &shape) == 0);
    at = N;
    CHECK(stack_tdl_call(function, arguments) == 1 && strstr(stack_last_error(), "out of range"));
    at = 0;
    CHECK(stack_tdl_call(function, arguments) == 0);
    printf("%.4g\n", result);
    fflush(stdout);
  }
  static union {
    stack_Many many;
    const float* leaves[LEAVES];
  } all;
  for (int k = 0; k < LEAVES; ++k) all.leaves[k] = x;
  CHECK(stack_many_leaves(1, &all.many, &result) == 0 && result == 2);
  stack_tdl_release();
}

int main(void) {
  for (int k = 0; k < N; ++k) x[k] = 1;
  char* guard = mmap(NULL, 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(guard + GUARD_BYTES, GUARD_BYTES, PROT_READ | PROT_WRITE) == 0);
  ucontext_t here, there;
  CHECK(getcontext(&there) == 0);
  there.uc_stack = (stack_t){.ss_sp = guard + GUARD_BYTES, .ss_size = STACK_BYTES};
  there.uc_link = &here;
  makecontext(&there, call_each, 0);
  return swapcontext(&here, &there);
}
