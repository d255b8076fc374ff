#include "signatures.h"

#include "check.h"

static void structs_update_in_place(void) {
  float weight[] = {1, 2, 3, 4}, bias[] = {5, 6}, total;
  int32_t count = 7;
  double pair[] = {8, 9};
  bool flag = true;
  int64_t layers;
  const signatures_Model in = {.layers = {weight, bias}, .pair_0 = &count, .pair_1 = pair, .int_ = &flag};
  const signatures_Model_out out = {{weight, bias}, &count, pair, &flag};
  CHECK(signatures_step(2, &in, 0.5f, &out, &total, &layers) == 0);
  CHECK(weight[0] == 0.5f && weight[3] == 3.5f && bias[1] == 5.5f && total == 11 && layers == 2);
  CHECK(count == 8 && pair[0] == 9 && pair[1] == 8 && !flag);
}

static void one_library_serves_every_size(void) {
  const double a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 10, 100};
  double c[2] = {-1, -1};
  CHECK(signatures_product(2, 3, 1, a, b, c) == 0 && c[0] == 321 && c[1] == 654);
  CHECK(signatures_product(1, 1, 1, a + 1, b + 1, c) == 0 && c[0] == 20 && c[1] == 654);
  CHECK(signatures_product(2, 0, 1, NULL, NULL, c) == 0 && c[0] == 0 && c[1] == 0);
  CHECK(signatures_product(0, 3, 1, NULL, b, NULL) == 0);
}

static void scalars_go_by_value_and_may_be_sizes(void) {
  int64_t numbers[] = {20, 30, -1, -1};
  double sum;
  float ones[] = {0, 0, 0};
  CHECK(signatures_mixed(200, numbers, true, 0.5, 0.25f, &sum) == 0 && sum == 260.75);
  CHECK(signatures_counting(3, 2, numbers, ones) == 0);
  CHECK(numbers[2] == 2 && numbers[3] == -1 && ones[1] == 1 && ones[2] == 0);
  CHECK(signatures_counting(-1, 2, numbers, ones) != 0);
  CHECK(signatures_counting(1, 2, numbers, NULL) != 0);
  CHECK(signatures_nothing() == 0);
}

static void a_result_may_share_a_parameter(void) {
  enum { N = 1000 };
  float a[N], b[N];
  const float row[] = {-1, -2};
  for (int k = 0; k < N; ++k) a[k] = (float)k, b[k] = (float)-k;
  CHECK(signatures_reversed(N, a, a) == 0);
  CHECK(signatures_swapped(N, a, b, a, b) == 0);
  for (int k = 0; k < N; ++k) CHECK(a[k] == -k && b[k] == N - 1 - k);
  CHECK(signatures_remember(N / 2, b, 1, row, b) == 0 && b[1] == N - 2 && b[3] == -2);
  CHECK(signatures_remember(N / 2, b, 0, row, a) == 0 && a[0] == -1 && a[4] == N - 5 && b[0] == N - 1);
}

int main(void) {
  structs_update_in_place();
  one_library_serves_every_size();
  scalars_go_by_value_and_may_be_sizes();
  a_result_may_share_a_parameter();
  puts("done");
  return 0;
}
