/* The memory that a thread keeps between calls. This is private to the runtime. */
#ifndef TDL_POOL_H
#define TDL_POOL_H
#include <stdbool.h>
#include <stddef.h>

#include "kernel.h"

/* Temporaries are cut from segments, each at the first gap that fits. When the last is released, segments
 * that had to be added are replaced by one of twice `peak`, which leaves room for the gaps of the next call.
 */
typedef struct tdl_pool {
  _Alignas(64) struct segment* segments;
  struct block* newest_live;
  uint64_t serial;
  size_t live; /* bytes */
  size_t peak; /* the most that were ever live */
  bool has_grown;
} tdl_pool;

typedef struct tdl_thread {
  tdl_pool own;
  /* A pool for each seat of this thread's teams. They are not the workers', so they go when `own` does. */
  tdl_pool* lent;
  int lent_count;
  /* Set while this thread runs tasks of a parallel loop. */
  tdl_pool* borrowed;
  int team_size;
  char* spare_stack;
  size_t spare_stack_bytes;
  bool is_on_spare_stack;
} tdl_thread;

extern _Thread_local tdl_thread tdl_this_thread;

/* Arranges for tdl_empty_pools when the calling thread ends. */
void tdl_empty_pools_at_exit(void);

/* The calling thread's pools for `seats` helpers, or null if there is no memory. */
tdl_pool* tdl_pools_to_lend(int seats);

#endif
