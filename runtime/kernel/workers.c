/* A caller offers its loop to idle workers, starts on it at once, and withdraws the offers that nobody has
 * taken when the tasks run out. So it waits only for a worker that is in the middle of some. If the system
 * has given that worker's core to something else, the worker is left out for several times the delay. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "workers.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cores.h"
#include "float_mode.h"

enum { CHUNKS_PER_THREAD = 16, WORKER_STACK_BYTES = 8 << 20 };
/* Times are in nanoseconds. */
enum {
  SECOND = 1000000000,
  SPIN_TIME = 2000000,      /* how long an idle worker stays awake; waking it takes tens of microseconds */
  GLANCE_TIME = 30000,      /* how often a thread that spins checks that it is in nobody's way */
  WORTH_WAKING = 250000,    /* of work, since waking a worker can cost its caller 50 microseconds */
  FORGIVEN_COST = 30000000, /* covers the one lost time slice that an idle machine has now and then */
  COST_PER_DELAY = 8,       /* so delays take at most about an eighth of a caller's time */
  PROBATION = 100000000,    /* how soon a rest must follow another to be longer */
  LONGEST_REST = SECOND,
  RETIREMENT_SECONDS = 10 /* or workers would keep alive a process whose own threads have all ended */
};
/* From linux/futex.h, which not every toolchain has. */
enum { WAIT_PRIVATE = 128, WAKE_PRIVATE = 129 };

enum state { IDLE, OFFERED, WORKING, AWAITED /* working, while the caller sleeps */ };

/* A thread starts on its own share, which it probably has in cache from the loop before, then helps the
 * others. */
typedef struct share {
  _Alignas(64) _Atomic int64_t next;
  int64_t end;
} share;

typedef struct team {
  share callers_share;
  tdl_loop* loop;
  int64_t chunk;
  uint64_t float_mode;
  int size;
  atomic_int sleeper_count;
  uint8_t members[TDL_MOST_THREADS]; /* the worker in each seat after the first */
  uint8_t sleepers[TDL_MOST_THREADS];
} team;

/* Each group of fields has a cache line, since other threads write them. */
typedef struct worker {
  share share;

  _Alignas(64) atomic_int state;
  int seat;
  team* team;

  _Alignas(64) atomic_int is_asleep;
  atomic_bool is_hired; /* whoever sets this owns the fields below */
  bool is_started;
  clockid_t cpu_clock;
  int64_t paid_until; /* the passing of time pays for the delays that it has caused */
  int64_t rests_until;
  int64_t last_rest;
} worker;

static worker workers[TDL_MOST_THREADS - 1];
static bool may_spin;

static int64_t read_clock(clockid_t clock) {
  struct timespec time = {0};
  clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

/* Returns false if the time ran out. */
static bool sleep_while(atomic_int* word, int value, const struct timespec* limit) {
  return syscall(SYS_futex, word, WAIT_PRIVATE, value, limit) == 0 || errno != ETIMEDOUT;
}

static void wake(atomic_int* word) { syscall(SYS_futex, word, WAKE_PRIVATE, 1); }

/* Spins for about GLANCE_TIME, and says whether the state came. */
static bool glance(worker* one, enum state wanted) {
  int64_t deadline = 0;
  for (int trip = 1; atomic_load_explicit(&one->state, memory_order_acquire) != (int)wanted; ++trip) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
    if (trip % 64 != 0) continue;
    if (deadline == 0) deadline = now() + GLANCE_TIME;
    if (now() > deadline) return false;
  }
  return true;
}

static bool change_state(worker* one, int from, int to) {
  return atomic_compare_exchange_strong(&one->state, &from, to);
}

/* The caller wakes one and each newcomer two, so that the caller pays for one system call at most. */
static void wake_a_sleeper(team* crew) {
  if (crew->sleeper_count <= 0) return;
  const int position = --crew->sleeper_count;
  if (position < 0) return;
  atomic_int* is_asleep = &workers[crew->sleepers[position]].is_asleep;
  if (atomic_exchange(is_asleep, false)) wake(is_asleep);
}

static share* share_of(team* crew, int seat) {
  return seat == 0 ? &crew->callers_share : &workers[crew->members[seat]].share;
}

static void take_tasks(team* crew, int seat) {
  const int64_t chunk = crew->chunk;
  for (int offset = 0; offset < crew->size; ++offset) {
    share* source = share_of(crew, (seat + offset) % crew->size);
    while (atomic_load_explicit(&source->next, memory_order_relaxed) < source->end) {
      const int64_t begin = atomic_fetch_add_explicit(&source->next, chunk, memory_order_relaxed);
      if (begin >= source->end) break;
      crew->loop->run(crew->loop, seat, crew->size, begin,
                      source->end - begin < chunk ? source->end : begin + chunk);
    }
  }
}

static bool spin_for_offer(worker* self) {
  for (const int64_t deadline = now() + SPIN_TIME; may_spin && now() < deadline; sched_yield()) {
    if (glance(self, OFFERED)) return true;
  }
  return false;
}

/* Returns false if the worker has retired instead. */
static bool sleep_until_offer(worker* self) {
  self->is_asleep = true;
  const struct timespec limit = {RETIREMENT_SECONDS, 0};
  const bool is_wanted = self->state == OFFERED || sleep_while(&self->is_asleep, true, &limit);
  self->is_asleep = false;
  if (is_wanted || atomic_exchange(&self->is_hired, true)) return true;
  self->is_started = false;
  self->is_hired = false;
  return false;
}

static void* serve(void* identity) {
  worker* self = identity;
  while (spin_for_offer(self) || sleep_until_offer(self)) {
    if (!change_state(self, OFFERED, WORKING)) continue;
    team* crew = self->team;
    wake_a_sleeper(crew);
    wake_a_sleeper(crew);
    tdl_set_float_mode(crew->float_mode);
    take_tasks(crew, self->seat);
    if (atomic_exchange(&self->state, IDLE) == AWAITED) wake(&self->state);
  }
  return NULL;
}

/* Signals are for the program's own threads, except those that an instruction raises. */
__attribute__((cold)) static bool start(worker* one) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  sigset_t blocked, callers_mask;
  sigfillset(&blocked);
  for (size_t k = 0; k < sizeof faults / sizeof *faults; ++k) sigdelset(&blocked, faults[k]);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  pthread_t thread;
  pthread_sigmask(SIG_SETMASK, &blocked, &callers_mask);
  one->is_started = pthread_create(&thread, &attributes, serve, one) == 0;
  pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
  pthread_attr_destroy(&attributes);
  if (!one->is_started) {
    one->rests_until = now() + SECOND;
    return false;
  }
  cpu_set_t cores;
  tdl_allowed_cores(&cores);
  pthread_setaffinity_np(thread, sizeof cores, &cores);
  pthread_setname_np(thread, "tdl worker");
  pthread_getcpuclockid(thread, &one->cpu_clock);
  pthread_detach(thread);
  return true;
}

/* The same caller gets the same workers in the same seats each time, unless another caller has them. */
static void hire(team* crew, int threads, int64_t time) {
  const int cores = tdl_usable_cores() < TDL_MOST_THREADS ? tdl_usable_cores() : TDL_MOST_THREADS;
  const int candidates = (threads > cores ? threads : cores) - 1;
  crew->size = 1;
  for (int k = 0, vacancies = threads - 1; k < candidates && vacancies > 0; ++k) {
    worker* one = &workers[k];
    if (one->is_hired || atomic_exchange(&one->is_hired, true)) continue;
    --vacancies;
    if (time >= one->rests_until && (one->is_started || start(one))) {
      crew->members[crew->size++] = (uint8_t)k;
    } else {
      atomic_store_explicit(&one->is_hired, false, memory_order_release);
    }
  }
}

static void make_offers(team* crew) {
  for (int seat = 1; seat < crew->size; ++seat) {
    worker* one = &workers[crew->members[seat]];
    one->team = crew;
    one->seat = seat;
    atomic_store_explicit(&one->state, OFFERED, memory_order_release);
  }
  /* A worker that is falling asleep either sees its offer or is seen below. */
  atomic_thread_fence(memory_order_seq_cst);
  int count = 0;
  for (int seat = 1; seat < crew->size; ++seat) {
    if (workers[crew->members[seat]].is_asleep) crew->sleepers[count++] = crew->members[seat];
  }
  if (count > 0) crew->sleeper_count = count;
  wake_a_sleeper(crew);
}

/* Spins only while the worker runs. Returns the part of the wait in which it did not. */
static int64_t await(worker* one) {
  if (may_spin && glance(one, IDLE)) return 0;
  const int64_t origin = now() - read_clock(one->cpu_clock);
  int64_t delay = 0;
  while (may_spin && delay < GLANCE_TIME / 2) {
    if (glance(one, IDLE)) return 0;
    delay = now() - read_clock(one->cpu_clock) - origin;
  }
  change_state(one, WORKING, AWAITED);
  while (one->state != IDLE) sleep_while(&one->state, AWAITED, NULL);
  return now() - read_clock(one->cpu_clock) - origin;
}

/* A worker that keeps coming back also draws other processes to its caller's core, so each rest that soon
 * follows another is twice as long. */
static void charge_for_delay(worker* one, int64_t cost) {
  const int64_t time = now();
  const int64_t start = one->paid_until > time - FORGIVEN_COST ? one->paid_until : time - FORGIVEN_COST;
  one->paid_until = start + (cost < LONGEST_REST ? cost : LONGEST_REST);
  if (one->paid_until <= time) return;
  int64_t rest = one->paid_until - time;
  if (time - one->rests_until < PROBATION && rest < 2 * one->last_rest) rest = 2 * one->last_rest;
  one->last_rest = rest < LONGEST_REST ? rest : LONGEST_REST;
  one->rests_until = time + one->last_rest;
}

static void dismiss(const team* crew) {
  for (int seat = 1; seat < crew->size; ++seat) {
    worker* one = &workers[crew->members[seat]];
    const bool is_done = one->state == IDLE || change_state(one, OFFERED, IDLE);
    const int64_t delay = is_done ? 0 : await(one);
    if (delay > 0) charge_for_delay(one, delay * COST_PER_DELAY * (crew->size - 1));
    atomic_store_explicit(&one->is_hired, false, memory_order_release);
  }
}

/* A child of fork has none of its parent's threads. */
static void forget_workers(void) {
  for (int k = 0; k < TDL_MOST_THREADS - 1; ++k) {
    if (workers[k].is_started || workers[k].is_hired) workers[k] = (worker){0};
  }
}

static void prepare_workers(void) {
  const char* policy = getenv("OMP_WAIT_POLICY");
  may_spin = policy == NULL || strcasecmp(policy, "passive") != 0;
  pthread_atfork(NULL, NULL, forget_workers);
}

static void run_together(team* crew, tdl_loop* loop) {
  crew->loop = loop;
  crew->chunk = (loop->count - 1) / ((int64_t)crew->size * CHUNKS_PER_THREAD) + 1;
  crew->float_mode = tdl_float_mode();
  atomic_init(&crew->sleeper_count, 0);
  int64_t begin = 0;
  for (int seat = 0; seat < crew->size; ++seat) {
    share* part = share_of(crew, seat);
    atomic_store_explicit(&part->next, begin, memory_order_relaxed);
    part->end = begin += (loop->count - begin) / (crew->size - seat);
  }
  make_offers(crew);
  take_tasks(crew, 0);
  dismiss(crew);
}

static void run_alone(const team* crew, tdl_loop* loop) {
  dismiss(crew);
  loop->run(loop, 0, 1, 0, loop->count);
}

/* A loop that was brief the last time wakes nobody, until such loops have come close together for a while. */
static void run_beside_sleepers(team* crew, tdl_loop* loop, int64_t began) {
  static _Atomic uintptr_t brief_loops[61];
  static _Thread_local int64_t last_end, time_alone;
  const uintptr_t name = loop->code + (uintptr_t)loop->count;
  _Atomic uintptr_t* entry = &brief_loops[name % (sizeof brief_loops / sizeof *brief_loops)];
  if (began - last_end > SPIN_TIME / 2) time_alone = 0;
  if (*entry == name && time_alone < WORTH_WAKING) {
    run_alone(crew, loop);
  } else {
    time_alone = 0;
    run_together(crew, loop);
  }
  last_end = now();
  time_alone += last_end - began;
  *entry = last_end - began < WORTH_WAKING ? name : 0;
}

__attribute__((used, visibility("hidden"))) void tdl_share_out(tdl_loop* loop) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_workers);
  const int64_t began = now();
  team crew;
  hire(&crew, loop->threads, began);
  int seat = 1;
  while (seat < crew.size && workers[crew.members[seat]].is_asleep) ++seat;
  if (crew.size == 1) {
    run_alone(&crew, loop);
  } else if (seat == crew.size) {
    run_beside_sleepers(&crew, loop, began);
  } else {
    run_together(&crew, loop);
  }
}
