#include <stdio.h>

#include "model.h"

int main(void) {
  int64_t size = -1;
  float x[3] = {1, 2, 3}, result[3] = {0};
  int32_t n = 3;
  void* arguments[] = {&n, x, result};
  const int status = model_tdl_call(1, arguments);
  printf("%d: %g %g %g\n", status, result[0], result[1], result[2]);
  model_tdl_shapes_doubled(5, &size);
  printf("%d %d\n", (int)size, model_tdl_cpu() != NULL);
  return 0;
}
