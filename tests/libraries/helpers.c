#include "helpers.h"

#include <string.h>

#include "check.h"

static bool says(int status, const char* text) { return status != 0 && strstr(helpers_last_error(), text); }

static void result_shapes_follow_from_scalars(void) {
  const int32_t rows = 7;
  const helpers_Grid grid = {&rows, NULL};
  int64_t shapes[4] = {0, 0, 0, -9};
  CHECK(helpers_tdl_shapes_repeat(3, 2, 1, &grid, shapes) == 0);
  CHECK(shapes[0] == 7 && shapes[1] == 3 && shapes[2] == 2 && shapes[3] == -9);
  CHECK(helpers_tdl_shapes_part(9, 2, 13, shapes) == 0 && shapes[0] == 4 && shapes[1] == 5);
  CHECK(helpers_tdl_shapes_part(9, 0, 0, shapes) == 0 && says(helpers_part(9, 0, 0, NULL, NULL), "zero"));
  CHECK(says(helpers_tdl_shapes_part(-9, 1, 0, shapes), "negative"));
  CHECK(says(helpers_tdl_shapes_part(9, 1, 0, NULL), "shapes is null"));
  CHECK(says(helpers_tdl_shapes_repeat(INT64_MAX, 2, 1, &grid, shapes), "overflows"));
  CHECK(says(helpers_tdl_shapes_repeat(3, 2, 1, NULL, shapes), "grid is null"));
}

static void narrow_integers_size_a_parameter(void) {
  const float x[] = {1, 2, 3, 4, 5, 6};
  float sums[2];
  CHECK(helpers_row_sums(2, 2, x, sums) == 0 && sums[0] == 6 && sums[1] == 15);
  CHECK(says(helpers_row_sums(-1, 2, x, sums), "negative"));
}

static void a_loader_needs_no_header(void) {
  int64_t sizes[] = {-1, -1, -1}, count = 0, shapes[7];
  float flat[] = {1, 2, 3, 4, 5, 6, 7}, x[] = {8, 9}, cells[2] = {0}, table[6], copy[2];
  uint8_t odd[5] = {0};
  int32_t rows = 2;
  void* arguments[] = {sizes, sizes + 1, sizes + 2, flat, x, odd, &rows, cells, table, copy, &count};
  const int64_t actual[] = {7, 2, 5, 2}, expected[] = {7, 2, 5, 2, 2, 3, 2};
  CHECK(helpers_tdl_infer(0, arguments, actual) == 0 && sizes[0] == 3 && sizes[1] == 2 && sizes[2] == 2);
  CHECK(helpers_tdl_shapes(0, arguments, shapes) == 0 && memcmp(shapes, expected, sizeof shapes) == 0);
  CHECK(helpers_tdl_call(0, arguments) == 0 && table[5] == 28 && copy[1] == 9 && count == 2);
  CHECK(says(helpers_tdl_call(3, arguments), "no function 3"));
  CHECK(says(helpers_tdl_call(0, NULL), "arguments is null"));
  arguments[0] = NULL;
  CHECK(says(helpers_tdl_infer(0, arguments, actual), "M is null"));
}

int main(void) {
  result_shapes_follow_from_scalars();
  narrow_integers_size_a_parameter();
  a_loader_needs_no_header();
  puts(helpers_tdl_describe());
  return 0;
}
