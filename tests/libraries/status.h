#pragma once
#include <stdio.h>

/* The number in the line of /proc/self/status that fits `pattern`. */
static long process_status(const char* pattern) {
  char line[256];
  long value = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) && sscanf(line, pattern, &value) != 1) continue;
  fclose(status);
  return value;
}
