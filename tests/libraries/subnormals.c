/* Prints how many results were zero because they, or else their operands, were subnormal. */
#include "subnormals.h"

#include "check.h"

enum { N = 1 << 19, TRIPS = 5 };
static float x[N], y[N];
static double wide_x[N], wide_y[N];

static bool caller_flushes(void) {
  volatile float small = 1e-30f, subnormal = small * 1e-10f;
  return subnormal * 1e10f == 0;
}

static int zeros_in_products(float element, float by) {
  int zeros = 0;
  for (int k = 0; k < N; ++k) x[k] = element;
  for (int trip = 0; trip < TRIPS; ++trip) {
    CHECK(subnormals_scale(N, x, by, y) == 0 && !caller_flushes());
    for (int k = 0; k < N; ++k) zeros += y[k] == 0;
  }
  return zeros;
}

int main(void) {
  CHECK(zeros_in_products(1e-30f, 1e-5f) == 0);
  CHECK(subnormals_pick(N, x, N, y) == 1 && !caller_flushes());
  for (int k = 0; k < N; ++k) wide_x[k] = 1e-300;
  CHECK(subnormals_scale_wide(N, wide_x, 1e-10, wide_y) == 0);
  int wide_zeros = 0;
  for (int k = 0; k < N; ++k) wide_zeros += wide_y[k] == 0;
  const double all = N * TRIPS;
  printf("results %.9g, operands %.9g, f64 %.9g\n", zeros_in_products(1e-30f, 1e-10f) / all,
         zeros_in_products(1e-40f, 1e10f) / all, wide_zeros / (double)N);
  return 0;
}
