/* Times code compiled for CUDA by the device's events. An emitted library has no need of this. */
#ifndef TDL_CUDA_TIMING_H
#define TDL_CUDA_TIMING_H
#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tdl_cuda_timer {
  /* Gets the time of each call, and returns whether to make another. */
  int (*called)(struct tdl_cuda_timer* timer, double seconds);
  /* If set, gets the time of each launch of `tdl_NUMBER`. Waiting for each makes the calls slower. */
  void (*launched)(struct tdl_cuda_timer* timer, int64_t number, double seconds);
  void* context;
  int64_t temporary_bytes; /* set to the most that a call held at once */
} tdl_cuda_timer;

/* Like tdl_cuda_run on the host's pointers, but copies them once, outside the times, and calls the kernel for
 * as long as the timer asks. */
int tdl_cuda_time(tdl_cuda_host_code* kernel, struct tdl_call* call, const tdl_cuda_argument* arguments,
                  int64_t count, tdl_cuda_timer* timer);

#ifdef __cplusplus
}
#endif
#endif
