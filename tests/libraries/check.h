#pragma once
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                   \
  if (!(condition)) {                                      \
    printf("%s:%d: %s\n", __FILE__, __LINE__, #condition); \
    exit(1);                                               \
  }
