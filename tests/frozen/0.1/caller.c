#include <stdio.h>
#include <string.h>

#include "model.h"

int main(void) {
  float weight[2] = {1, -1}, bias = 0.5F, loss = 0;
  const float x[6] = {1, 2, 3, 4, 5, 6}, y[3] = {1, 0, -1};
  const model_Line before = {weight, &bias};
  const model_Line_out after = {weight, &bias};
  int status = model_step(2, 3, &before, x, y, 0.25F, &loss, &after);
  printf("%d: %g, %g %g %g\n", status, loss, weight[0], weight[1], bias);

  const uint8_t bytes[3] = {7, 8, 255};
  int32_t picked = 0;
  status = model_pick(3, bytes, 2, 1, &picked);
  printf("%d: %d\n", status, picked);
  status = model_pick(3, bytes, 5, 0, &picked);
  printf("%d %d\n", status != 0, strstr(model_last_error(), "model.tdl:") != NULL);
  return 0;
}
