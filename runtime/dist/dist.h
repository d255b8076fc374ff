/* The `dist` module's effects, over Open MPI. Plain C, so that an emitted library needs no C++ runtime. */
#ifndef TDL_DIST_H
#define TDL_DIST_H
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In the order of tdl::ElementType. */
enum tdl_dist_element { TDL_DIST_F32, TDL_DIST_F64, TDL_DIST_I32, TDL_DIST_I64, TDL_DIST_U8, TDL_DIST_BOOL };

typedef struct tdl_dist_leaf {
  int element;
  int64_t count;
  const void* addend;
  void* sum;
} tdl_dist_leaf;

/* Both return null, or else why they failed, which lasts until the thread's next call. */

/* Joins the job that `mpirun` started, once. Without one, the job is this process, and MPI is not loaded. */
const char* tdl_dist_join(int64_t* rank, int64_t* size);
/* Every rank must give the same `label`, which is empty except under a derivative. */
const char* tdl_dist_all_reduce(const tdl_dist_leaf* leaves, int count, const char* label);

/* 0 and 1 until the process has joined a job. */
int tdl_dist_rank(void);
int tdl_dist_size(void);

#ifdef __cplusplus
}
#endif
#endif
