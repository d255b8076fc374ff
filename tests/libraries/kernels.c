#include "kernels.h"

#include <stdio.h>

int main(void) {
  float y[5];
  if (kernels_summary(301, y) != 0) return puts(kernels_last_error()), 3;
  printf("%s [%.9g, %.9g, %.9g, %.9g, %.9g]\n", kernels_tdl_cpu(), y[0], y[1], y[2], y[3], y[4]);
  return 0;
}
