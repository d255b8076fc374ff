// Each function gives the seconds that `calls` calls take, or -1 if one fails.
#include <stdint.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double time_tdl(int (*call)(int32_t, void* const*), int32_t function, void* const* arguments, int calls) {
  const double start = now();
  for (int i = 0; i < calls; ++i) {
    if (call(function, arguments) != 0) return -1;
  }
  return now() - start;
}

double time_casadi(int (*call)(const double**, double**, long long*, double*, int), const double** parameters,
                   double** results, long long* integer_work, double* work, int calls) {
  const double start = now();
  for (int i = 0; i < calls; ++i) {
    if (call(parameters, results, integer_work, work, 0) != 0) return -1;
  }
  return now() - start;
}
