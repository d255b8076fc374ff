/* Parallel loops: how many threads one gets, whose they are, and what it reports. Only a library whose
 * kernels have such a loop links this file. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "pool.h"
#include "workers.h"

/* A program that has OpenMP controls these threads as it does its own. Otherwise these are null. */
int omp_get_max_threads(void) __attribute__((weak));
int omp_get_num_procs(void) __attribute__((weak));
int omp_in_parallel(void) __attribute__((weak));
#pragma weak dlsym

/* Every library in a process uses the workers of the first. A library shows no symbol but its header's, so an
 * ELF note says where its tdl_share_out is. */
#define TDL_QUOTED(text) #text
#define TDL_NOTE_HEAD(version) ".long 4, 4, " TDL_QUOTED(version) "\n.asciz \"TDL\"\n"
__asm__(".pushsection .note.tdl, \"a\", %note\n.balign 4\n" TDL_NOTE_HEAD(
    TDL_WORKERS_VERSION) ".long tdl_share_out - .\n.popsection");

typedef void sharer(tdl_loop* loop);

typedef struct provider {
  sharer* share_out;
  const char* file;
} provider;

static int find_note(struct dl_phdr_info* object, size_t size, void* found) {
  (void)size;
  static const struct {
    uint32_t name_bytes, content_bytes, type;
    char name[4];
  } head = {4, 4, TDL_WORKERS_VERSION, "TDL"};
  for (const ElfW(Phdr)* part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; ++part) {
    if (part->p_type != PT_NOTE) continue;
    const char* note = memmem((void*)(object->dlpi_addr + part->p_vaddr), part->p_memsz, &head, sizeof head);
    if (note == NULL) continue;
    const int32_t* offset = (const int32_t*)(note + sizeof head);
    *(provider*)found = (provider){(sharer*)((intptr_t)offset + *offset), object->dlpi_name};
    return 1;
  }
  return 0;
}

/* The workers will run this file's code, and it may be a plug-in that holds a static library. To name
 * `dlopen` would draw a warning from the linker in a static program. */
static bool keep_loaded(const char* file) {
  if (*file == 0 || dlsym == NULL) return true;
  void* (*open_library)(const char*, int) = (void* (*)(const char*, int))dlsym(RTLD_DEFAULT, "dlopen");
  return open_library != NULL && open_library(file, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static sharer* process_sharer(void) {
  static sharer* _Atomic chosen;
  if (chosen != NULL) return chosen;
  provider first = {tdl_share_out, ""};
  dl_iterate_phdr(find_note, &first);
  chosen = keep_loaded(first.file) ? first.share_out : tdl_share_out;
  return chosen;
}

static long threads_asked, thread_limit;
static atomic_int rank_cores;

static long positive_variable(const char* name, long otherwise) {
  const char* text = getenv(name);
  const long number = text != NULL ? strtol(text, NULL, 10) : 0;
  return number > 0 ? number : otherwise;
}

static void read_variables(void) {
  threads_asked = positive_variable("OMP_NUM_THREADS", 0);
  thread_limit = positive_variable("OMP_THREAD_LIMIT", TDL_MOST_THREADS);
  if (thread_limit > TDL_MOST_THREADS) thread_limit = TDL_MOST_THREADS;
}

void tdl_share_cores(int cores) { rank_cores = cores; }

static long default_threads(void) {
  if (threads_asked == 0 && rank_cores > 0)
    return rank_cores < tdl_usable_cores() ? rank_cores : tdl_usable_cores();
  if (omp_get_max_threads == NULL || omp_get_num_procs == NULL)
    return threads_asked > 0 ? threads_asked : tdl_usable_cores();
  /* OpenMP's own default knows nothing of quotas, and counting its processors takes a system call. */
  static atomic_int processors;
  if (processors == 0) processors = omp_get_num_procs();
  const int threads = omp_get_max_threads();
  return threads_asked > 0 || threads != processors ? threads : tdl_usable_cores();
}

static int threads_for(int64_t count, int32_t requested) {
  if (count == 1 || requested == 1 || tdl_this_thread.borrowed != NULL) return 1;
  if (omp_in_parallel != NULL && omp_in_parallel()) return 1;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_variables);
  long threads = requested > 0 ? requested : default_threads();
  if (threads > thread_limit) threads = thread_limit;
  return (int)(threads < count ? threads : count);
}

typedef struct job {
  tdl_loop loop;
  tdl_task* task;
  void* closure;
  tdl_pool* lent_pools;
  _Atomic int64_t first_failure;
  tdl_call initial_call;
  pthread_mutex_t failure_lock;
  tdl_call* call;
  int status;
} job;

static void run_tasks(tdl_loop* loop, int seat, int seats, int64_t begin, int64_t end) {
  job* shared = (job*)loop;
  if (begin > atomic_load_explicit(&shared->first_failure, memory_order_relaxed)) return;
  tdl_thread* self = &tdl_this_thread;
  self->borrowed = seat == 0 ? &self->own : &shared->lent_pools[seat - 1];
  self->team_size = seats;
  tdl_call own_call = shared->initial_call;
  const uint64_t mark = tdl_mark();
  const bool is_interrupted = own_call.interrupt != NULL && *own_call.interrupt;
  const int status = is_interrupted ? TDL_INTERRUPTED : shared->task(&own_call, shared->closure, begin, end);
  if (status != TDL_OK) {
    tdl_unwind(mark);
    pthread_mutex_lock(&shared->failure_lock);
    if (begin < shared->first_failure) {
      shared->first_failure = begin;
      shared->status = status;
      *shared->call = own_call;
    }
    pthread_mutex_unlock(&shared->failure_lock);
  }
  self->borrowed = NULL;
}

int tdl_team_size(void) { return tdl_this_thread.borrowed != NULL ? tdl_this_thread.team_size : 1; }

int tdl_parallel(tdl_call* call, tdl_task* task, void* closure, int64_t count, int32_t threads) {
  if (count <= 0) return TDL_OK;
  threads = threads_for(count, threads);
  tdl_pool* pools = threads > 1 ? tdl_pools_to_lend(threads - 1) : NULL;
  if (pools == NULL) return task(call, closure, 0, count);
  job shared = {{run_tasks, (uintptr_t)task, count, threads},
                task,
                closure,
                pools,
                count,
                *call,
                PTHREAD_MUTEX_INITIALIZER,
                call,
                TDL_OK};
  process_sharer()(&shared.loop);
  return shared.status;
}
