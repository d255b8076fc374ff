#include "effects.h"

#include <string.h>

#include "check.h"

int main(void) {
  const float x[] = {1, 2};
  CHECK(effects_report(2, x, 7) == 0);
  CHECK(effects_misplace(1) != 0);
  CHECK(strstr(effects_last_error(), "effects.tdl:9:") && strstr(effects_last_error(), "no folder 'absent'"));
  puts("done");
  return 0;
}
