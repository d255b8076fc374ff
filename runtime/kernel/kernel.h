/* What compiled kernels and their callers agree on. Plain C, so that an emitted library needs no C++ runtime.
 */
#ifndef TDL_KERNEL_H
#define TDL_KERNEL_H
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum tdl_status {
  TDL_OK,
  TDL_FAULT,         /* `site` is one of the kernel's faults, and `integers` fill in its message */
  TDL_OUT_OF_MEMORY, /* `site` is one of the kernel's faults, whose message needs no integers */
  TDL_INTERRUPTED,
  TDL_EFFECT_FAILED /* `site` is one of the kernel's effects */
};

/* The state of one call. The caller zeroes it, then sets what the kernel needs of the first three fields. */
typedef struct tdl_call {
  const volatile unsigned char* interrupt; /* polled only by a kernel that was lowered as interruptible */
  /* Gets a pointer to each leaf and all their sizes in order. Returns 0 on success. */
  int (*perform)(struct tdl_call* call, int32_t effect, void* const* leaves, const int64_t* sizes);
  void* context;
  int32_t site;
  int64_t integers[8];
} tdl_call;

/* `arguments` points to each size variable, each leaf of each parameter (scalars too), then each result. */
typedef int tdl_kernel(tdl_call* call, void* const* arguments);

/* Runs a kernel and returns a tdl_status. Whatever happens, its temporaries go back to the pool. */
int tdl_run(tdl_kernel* kernel, tdl_call* call, void* const* arguments);

/* Memory from the calling thread's pool, aligned to 64 bytes, or null. A negative count stands for one
 * that overflowed. */
void* tdl_allocate(int64_t count, int64_t element_size);
void tdl_release(void* memory);

/* Frees all that the calling thread keeps between calls, its helpers' pools too. In a call it does nothing.
 */
void tdl_empty_pools(void);
/* What the pools of all threads hold, less the parts that no call has needed. */
int64_t tdl_pool_bytes(void);
/* The threads that share the present parallel loop, or 1 outside one. */
int tdl_team_size(void);
/* Says that other processes of the same job leave this one so many cores. OMP_NUM_THREADS overrides it. */
void tdl_share_cores(int cores);

/* Returns `action(data)`, having run it on a stack of at least `bytes`, or -1 if there is no memory for one.
 */
int tdl_on_spare_stack(int (*action)(void*), void* data, int64_t bytes);

/* The rest is for generated code. */

typedef int tdl_task(tdl_call* call, void* closure, int64_t begin, int64_t end);

/* Runs the tasks 0..count on up to `threads` threads (0 for the default), all in the caller's
 * floating-point mode, and reports the failure of the lowest. */
int tdl_parallel(tdl_call* call, tdl_task* task, void* closure, int64_t count, int32_t threads);
int tdl_flushing_subnormals(tdl_call* call, void* const* arguments, tdl_kernel* kernel);
void tdl_fault(tdl_call* call, int32_t site, const int64_t* integers, int32_t count);
int tdl_perform(tdl_call* call, int32_t effect, void* const* leaves, const int64_t* sizes);

/* Releases what this thread has allocated since the mark was taken. */
uint64_t tdl_mark(void);
void tdl_unwind(uint64_t mark);

#ifdef __cplusplus
}
#endif
#endif
