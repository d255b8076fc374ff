/* What the system lets this process use. This is private to the runtime. */
#ifndef TDL_CORES_H
#define TDL_CORES_H
#include <sched.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The cores on which workers may run. Returns their number. */
int tdl_allowed_cores(cpu_set_t* cores);

/* The cores' worth of time that the process's control groups grant, rounded up, or INT_MAX. `membership` is a
 * file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. */
int tdl_cpu_quota(const char* membership, const char* mount);

/* The lesser of those two numbers, as they were when it was first asked in this process. */
int tdl_usable_cores(void);

#ifdef __cplusplus
}
#endif
#endif
