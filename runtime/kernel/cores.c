#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "cores.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These are null unless the program has OpenMP. */
int omp_get_num_places(void) __attribute__((weak));
int omp_get_place_num_procs(int place) __attribute__((weak));
void omp_get_place_proc_ids(int place, int* ids) __attribute__((weak));

enum { LONGEST_PATH = 512 };

/* Under OMP_PROC_BIND, OpenMP confines the main thread to the first of these. */
static void add_openmp_places(cpu_set_t* cores) {
  const int places = omp_get_num_places != NULL ? omp_get_num_places() : 0;
  for (int place = 0; place < places; ++place) {
    const int count = omp_get_place_num_procs(place);
    int* ids = calloc((size_t)count, sizeof *ids);
    if (ids == NULL) return;
    omp_get_place_proc_ids(place, ids);
    for (int k = 0; k < count; ++k) CPU_SET(ids[k], cores);
    free(ids);
  }
}

int tdl_allowed_cores(cpu_set_t* cores) {
  /* Workers serve every thread, so a caller that is pinned to one core must not pass that on. */
  cpu_set_t main_threads;
  CPU_ZERO(cores);
  if (sched_getaffinity(0, sizeof *cores, cores) != 0) return (int)sysconf(_SC_NPROCESSORS_ONLN);
  if (sched_getaffinity(getpid(), sizeof main_threads, &main_threads) == 0)
    CPU_OR(cores, cores, &main_threads);
  add_openmp_places(cores);
  return CPU_COUNT(cores);
}

/* The number at `position` in the file's first line, or 0 if there is none. */
static long number_in(const char* mount, const char* controller, const char* group, const char* name,
                      int position) {
  char text[LONGEST_PATH];
  if (snprintf(text, sizeof text, "%s/%s%s/%s", mount, controller, group, name) >= LONGEST_PATH) return 0;
  FILE* file = fopen(text, "re");
  if (file == NULL) return 0;
  long number = 0;
  char* rest = fgets(text, sizeof text, file);
  while (rest != NULL && position-- >= 0) number = strtol(rest, &rest, 10);
  fclose(file);
  return number;
}

int tdl_cpu_quota(const char* membership, const char* mount) {
  long least = INT_MAX;
  FILE* file = fopen(membership, "re");
  if (file == NULL) return INT_MAX;
  /* A line is ID:CONTROLLERS:GROUP, with no controllers in version 2. Every ancestor's quota holds too. */
  for (char line[LONGEST_PATH]; fgets(line, sizeof line, file) != NULL;) {
    char* group = line;
    strsep(&group, ":");
    const char* controller = strsep(&group, ":");
    if (group == NULL) continue;
    const bool is_unified = *controller == 0;
    if (!is_unified && strstr(controller, "cpu") == NULL) continue;
    for (char* end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
      *end = 0;
      const long quota = number_in(mount, controller, group, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
      if (quota <= 0) continue;
      const long period =
          number_in(mount, controller, group, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified);
      if (period > 0 && (quota - 1) / period + 1 < least) least = (quota - 1) / period + 1;
    }
  }
  fclose(file);
  return (int)least;
}

static atomic_int usable_cores;

/* A child of fork often chooses cores of its own. */
static void forget_cores(void) { usable_cores = 0; }

static void forget_cores_at_fork(void) { pthread_atfork(NULL, NULL, forget_cores); }

int tdl_usable_cores(void) {
  if (usable_cores > 0) return usable_cores;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, forget_cores_at_fork);
  cpu_set_t cores;
  const int allowed = tdl_allowed_cores(&cores);
  const int quota = tdl_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  usable_cores = quota < allowed ? quota : allowed;
  return usable_cores;
}
