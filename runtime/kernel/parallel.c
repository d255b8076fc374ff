/* Parallel loops on OpenMP's threads. Only a library whose kernels have one links this file, and libgomp. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "kernel.h"

/* libgomp's own interface, since under another compiler than GCC the pragmas would call another library. */
void GOMP_parallel(void (*function)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_max_threads(void);
int omp_get_num_threads(void);
int omp_get_thread_num(void);
int omp_in_parallel(void);
int omp_pause_resource_all(int kind);
enum { omp_pause_soft = 1 };

enum { MOST_THREADS = 256, CHUNKS_PER_THREAD = 16 };

/* A thread starts on its own share, which it probably has in cache from the loop before, then helps the
 * others. */
typedef struct share {
  _Alignas(64) atomic_int_fast64_t next;
  int64_t end;
} share;

typedef struct team {
  tdl_call* call;
  tdl_call initial_call;
  pthread_mutex_t failure_lock;
  tdl_task* task;
  void* closure;
  int64_t chunk;
  int size;
  int status;
  atomic_int_fast64_t first_failure;
  share shares[MOST_THREADS];
} team;

static void work(void* data) {
  team* shared = data;
  tdl_call own_call = shared->initial_call;
  const int member = omp_get_thread_num();
  const uint64_t mark = tdl_mark();
  for (int offset = 0; offset < shared->size; ++offset) {
    share* source = &shared->shares[(member + offset) % shared->size];
    for (;;) {
      const int64_t begin = atomic_fetch_add_explicit(&source->next, shared->chunk, memory_order_relaxed);
      if (begin >= source->end || begin > atomic_load_explicit(&shared->first_failure, memory_order_relaxed))
        break;
      const int64_t end = source->end - begin < shared->chunk ? source->end : begin + shared->chunk;
      const int interrupted = own_call.interrupt != 0 && *own_call.interrupt;
      const int status = interrupted ? TDL_INTERRUPTED : shared->task(&own_call, shared->closure, begin, end);
      if (status == TDL_OK) continue;
      tdl_unwind(mark);
      pthread_mutex_lock(&shared->failure_lock);
      if (begin < shared->first_failure) {
        shared->first_failure = begin;
        shared->status = status;
        *shared->call = own_call;
      }
      pthread_mutex_unlock(&shared->failure_lock);
    }
  }
}

/* The size of the team that libgomp keeps for this thread. */
static _Thread_local int running_threads = 1;

static void* do_nothing(void* nothing) { return nothing; }

/* libgomp ends the process if it cannot start a thread, so this tries first. */
static bool can_start(int count) {
  pthread_t trials[MOST_THREADS];
  int started = 0;
  while (started < count && pthread_create(&trials[started], 0, do_nothing, 0) == 0) ++started;
  for (int k = 0; k < started; ++k) pthread_join(trials[k], 0);
  return started == count;
}

/* A child of fork would wait for ever for its parent's threads. */
static void stop_threads(void) {
  omp_pause_resource_all(omp_pause_soft);
  running_threads = 1;
}

static void prepare_for_fork(void) { pthread_atfork(stop_threads, 0, 0); }

int tdl_team_size(void) { return omp_get_num_threads(); }

int tdl_parallel(tdl_call* call, tdl_task* task, void* closure, int64_t count, int32_t threads) {
  if (threads == 0) threads = omp_get_max_threads();
  if (threads > MOST_THREADS) threads = MOST_THREADS;
  if (count <= 0) return TDL_OK;
  if (count == 1 || threads == 1) return task(call, closure, 0, count);
  if (threads > running_threads && !omp_in_parallel()) {
    if (!can_start(threads - running_threads)) return task(call, closure, 0, count);
    running_threads = threads;
  }

  static pthread_once_t fork_handler_once = PTHREAD_ONCE_INIT;
  pthread_once(&fork_handler_once, prepare_for_fork);

  team shared;
  shared.call = call;
  shared.task = task;
  shared.closure = closure;
  shared.size = count < threads ? (int)count : threads;
  shared.chunk = (count - 1) / ((int64_t)shared.size * CHUNKS_PER_THREAD) + 1;
  shared.status = TDL_OK;
  atomic_init(&shared.first_failure, count);
  for (int member = 0; member < shared.size; ++member) {
    const int64_t begin = member == 0 ? 0 : shared.shares[member - 1].end;
    atomic_init(&shared.shares[member].next, begin);
    shared.shares[member].end = begin + (count - begin) / (shared.size - member);
  }
  shared.initial_call = *call;
  shared.failure_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  /* The whole team, whatever the count: libgomp ends the threads that a smaller team leaves out. */
  GOMP_parallel(work, &shared, (unsigned)threads, 0);
  return shared.status;
}
