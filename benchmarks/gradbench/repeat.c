// Times a library's calls one by one, with no interpreter between the clock and the call.
#include <stdint.h>
#include <time.h>

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

// Calls until both minimums are met or `times` is full. Gives the number of calls, or -1 if one failed.
int64_t repeat(int (*call)(int32_t, void* const*), int32_t function, void* const* arguments, int64_t min_runs,
               int64_t min_nanoseconds, int64_t* times, int64_t capacity) {
  int64_t runs = 0;
  for (int64_t total = 0; runs < capacity && (runs < min_runs || total < min_nanoseconds); ++runs) {
    const int64_t start = now();
    const int status = call(function, arguments);
    times[runs] = now() - start;
    if (status != 0) return -1;
    total += times[runs];
  }
  return runs;
}
