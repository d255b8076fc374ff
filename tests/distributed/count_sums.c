/* Preloaded, it reports each MPI_Allreduce through MPI's profiling interface. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef int all_reduce(const void* send, void* receive, int count, void* type, void* operation, void* group);

int MPI_Allreduce(const void* send, void* receive, int count, void* type, void* operation, void* group) {
  fprintf(stderr, "MPI_Allreduce of %d\n", count);
  return ((all_reduce*)dlsym(RTLD_DEFAULT, "PMPI_Allreduce"))(send, receive, count, type, operation, group);
}
