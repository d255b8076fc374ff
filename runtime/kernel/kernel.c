/* Calls, faults and the per-thread pool of temporaries. */
#define _DEFAULT_SOURCE /* for madvise */
#include "kernel.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, LARGE_PAGE = 2 << 20, STEPS_PER_DOUBLING = 4, SMALLEST_POWER = 8, LARGEST_POWER = 46 };
enum { SIZE_CLASSES = (LARGEST_POWER - SMALLEST_POWER + 1) * STEPS_PER_DOUBLING };

/* Stands ALIGNMENT bytes before the memory that it describes. */
typedef struct block {
  struct block* older;
  struct block* newer;
  uint64_t serial;
  int size_class;
  int64_t bytes;
} block;

typedef struct pool {
  block* newest_live;
  uint64_t serial;
  int is_registered;
  block* spare[SIZE_CLASSES]; /* last in, first out, so that a reused block is likely in cache */
} pool;

static _Thread_local pool this_thread;
static _Atomic int64_t pooled_bytes;
static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

static void free_spare_blocks(void* owner) {
  pool* self = owner;
  for (int size_class = 0; size_class < SIZE_CLASSES; ++size_class) {
    while (self->spare[size_class] != NULL) {
      block* spare = self->spare[size_class];
      self->spare[size_class] = spare->older;
      pooled_bytes -= spare->bytes;
      free(spare);
    }
  }
}

static void create_exit_key(void) { pthread_key_create(&exit_key, free_spare_blocks); }

static block* new_block(pool* self, size_t bytes) {
  if (!self->is_registered) {
    pthread_once(&exit_key_once, create_exit_key);
    self->is_registered = pthread_setspecific(exit_key, self) == 0;
  }
  block* fresh = aligned_alloc(ALIGNMENT, ALIGNMENT + bytes);
  if (fresh == NULL) {
    free_spare_blocks(self);
    fresh = aligned_alloc(ALIGNMENT, ALIGNMENT + bytes);
  }
  if (fresh == NULL) return NULL;
  pooled_bytes += fresh->bytes = (int64_t)bytes;
  /* Large pages spare the address translations of strided and scattered accesses. It is only advice. */
  const size_t skipped = -(uintptr_t)fresh % LARGE_PAGE;
  if (bytes >= skipped + LARGE_PAGE)
    madvise((char*)fresh + skipped, (bytes - skipped) / LARGE_PAGE * LARGE_PAGE, MADV_HUGEPAGE);
  return fresh;
}

int64_t tdl_pool_bytes(void) { return pooled_bytes; }

void* tdl_allocate(int64_t count, int64_t element_size) {
  if (count < 0 || count >= ((int64_t)1 << LARGEST_POWER) / element_size) return NULL;
  const uint64_t needed = (uint64_t)(count * element_size);
  const uint64_t last_byte = needed > (1U << SMALLEST_POWER) ? needed - 1 : 1U << SMALLEST_POWER;
  const int power = 63 - __builtin_clzll(last_byte);
  const uint64_t step = ((uint64_t)1 << power) / STEPS_PER_DOUBLING;
  const int size_class =
      (power - SMALLEST_POWER) * STEPS_PER_DOUBLING + (int)((last_byte >> (power - 2)) % STEPS_PER_DOUBLING);

  pool* self = &this_thread;
  block* taken = self->spare[size_class];
  if (taken != NULL) {
    self->spare[size_class] = taken->older;
  } else {
    taken = new_block(self, (last_byte / step + 1) * step);
    if (taken == NULL) return NULL;
  }
  *taken = (block){self->newest_live, NULL, ++self->serial, size_class, taken->bytes};
  if (self->newest_live != NULL) self->newest_live->newer = taken;
  self->newest_live = taken;
  return (char*)taken + ALIGNMENT;
}

void tdl_release(void* memory) {
  pool* self = &this_thread;
  block* given = (block*)((char*)memory - ALIGNMENT);
  if (given->older != NULL) given->older->newer = given->newer;
  *(given->newer != NULL ? &given->newer->older : &self->newest_live) = given->older;
  given->older = self->spare[given->size_class];
  self->spare[given->size_class] = given;
}

uint64_t tdl_mark(void) { return this_thread.serial; }

void tdl_unwind(uint64_t mark) {
  while (this_thread.newest_live != NULL && this_thread.newest_live->serial > mark) {
    tdl_release((char*)this_thread.newest_live + ALIGNMENT);
  }
}

int tdl_run(tdl_kernel* kernel, tdl_call* call, void* const* arguments) {
  const uint64_t mark = tdl_mark();
  const int status = kernel(call, arguments);
  if (status != TDL_OK) tdl_unwind(mark);
  return status;
}

void tdl_fault(tdl_call* call, int32_t site, const int64_t* integers, int32_t count) {
  call->site = site;
  for (int32_t k = 0; k < count; ++k) call->integers[k] = integers[k];
}

int tdl_perform(tdl_call* call, int32_t effect, void* const* leaves, const int64_t* sizes) {
  call->site = effect;
  return call->perform(call, effect, leaves, sizes) == 0 ? TDL_OK : TDL_EFFECT_FAILED;
}
