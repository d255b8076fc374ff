/* The threads that help with parallel loops. This is private to the runtime. */
#ifndef TDL_WORKERS_H
#define TDL_WORKERS_H
#include <stdint.h>

enum { TDL_MOST_THREADS = 256 };

/* Libraries from other versions of TDL exchange these, so a change needs another TDL_WORKERS_VERSION. */
#define TDL_WORKERS_VERSION 1
typedef struct tdl_loop {
  /* Runs some tasks. The caller has seat 0, and no two threads share a seat. */
  void (*run)(struct tdl_loop* loop, int seat, int seats, int64_t begin, int64_t end);
  uintptr_t code; /* the same each time that this loop runs */
  int64_t count;
  int threads; /* the most seats, from 2 to `count` */
} tdl_loop;

/* Runs each task once, with whichever of this library's workers are free and come in time. */
void tdl_share_out(tdl_loop* loop);

#endif
