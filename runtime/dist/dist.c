/* Open MPI is loaded when a job is joined, so nothing here needs it to build, or to run alone. */
#define _GNU_SOURCE
#include "dist.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Open MPI's binary interface, the same from version 3 on: a handle is the address of an object. */
typedef void* handle;
#define IN_PLACE ((void*)1)
enum { THREAD_SERIALIZED = 2, LONGEST_MPI_ERROR = 256 };

/* What a process is about to do. All compare these first, since MPI hangs or mixes up data if they differ. */
typedef struct intention {
  int64_t elements;
  uint64_t hash;
  uint64_t label;
} intention;
enum { HAS_ENDED = -1 };

/* MPI's own state is the process's, so this is too. */
static struct {
  pthread_mutex_t lock;
  bool has_joined;
  atomic_int rank, size;
  pid_t process;
  handle communicator;
  intention* intentions; /* one for each rank */
  void* message;
  size_t capacity;
} job = {.lock = PTHREAD_MUTEX_INITIALIZER, .size = 1};

static struct {
  int (*initialized)(int*), (*finalized)(int*), (*init_thread)(int*, char***, int, int*), (*finalize)(void);
  int (*duplicate)(handle, handle*), (*set_error_handler)(handle, handle);
  int (*rank)(handle, int*), (*size)(handle, int*), (*error_string)(int, char*, int*);
  int (*all_gather)(const void*, int, handle, void*, int, handle, handle);
  int (*all_reduce)(const void*, void*, int, handle, handle, handle);
  handle world, errors_return, sum, f32, f64, i64;
} mpi;

/* Null in a library with no parallel loop. */
void tdl_share_cores(int cores) __attribute__((weak));

__attribute__((format(printf, 1, 2))) static const char* failure(const char* format, ...) {
  static _Thread_local char text[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  return text;
}

static const char* checked(int status) {
  if (status == 0) return NULL;
  char reason[LONGEST_MPI_ERROR] = "";
  int length = 0;
  mpi.error_string(status, reason, &length);
  return failure("MPI failed: %s", reason);
}

static uint64_t mix(uint64_t hash, const void* bytes, size_t count) {
  for (size_t k = 0; k < count; ++k) hash = (hash ^ ((const unsigned char*)bytes)[k]) * 0x100000001b3;
  return hash;
}

static const char* load_mpi(void) {
  /* Symbols are looked up in the whole process, where a profiler may stand in for some. */
  if (dlsym(RTLD_DEFAULT, "MPI_Initialized") == NULL &&
      dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL) == NULL)
    return failure("`dist` needs Open MPI to run as a job of several processes: %s", dlerror());
  const struct {
    const char* name;
    void* place;
  } symbols[] = {{"MPI_Initialized", &mpi.initialized},
                 {"MPI_Finalized", &mpi.finalized},
                 {"MPI_Init_thread", &mpi.init_thread},
                 {"MPI_Finalize", &mpi.finalize},
                 {"MPI_Comm_dup", &mpi.duplicate},
                 {"MPI_Comm_set_errhandler", &mpi.set_error_handler},
                 {"MPI_Comm_rank", &mpi.rank},
                 {"MPI_Comm_size", &mpi.size},
                 {"MPI_Error_string", &mpi.error_string},
                 {"MPI_Allgather", &mpi.all_gather},
                 {"MPI_Allreduce", &mpi.all_reduce},
                 {"ompi_mpi_comm_world", &mpi.world},
                 {"ompi_mpi_errors_return", &mpi.errors_return},
                 {"ompi_mpi_op_sum", &mpi.sum},
                 {"ompi_mpi_float", &mpi.f32},
                 {"ompi_mpi_double", &mpi.f64},
                 {"ompi_mpi_int64_t", &mpi.i64}};
  for (size_t k = 0; k < sizeof symbols / sizeof *symbols; ++k) {
    const void* address = dlsym(RTLD_DEFAULT, symbols[k].name);
    if (address == NULL) return failure("`dist` needs Open MPI, but this MPI has no %s", symbols[k].name);
    memcpy(symbols[k].place, &address, sizeof address);
  }
  return NULL;
}

static const char* exchange(intention own) {
  int is_finalized = 0;
  mpi.finalized(&is_finalized);
  if (is_finalized) return "MPI has been finalised";
  if (getpid() != job.process) return "a child of `fork` is not part of the MPI job";
  return checked(mpi.all_gather(&own, 3, mpi.i64, job.intentions, 3, mpi.i64, job.communicator));
}

/* The first rank whose intention is not `own`, or -1. */
static int dissenter(intention own) {
  for (int rank = 0; rank < job.size; ++rank) {
    if (memcmp(&job.intentions[rank], &own, sizeof own) != 0) return rank;
  }
  return -1;
}

/* A process that failed just exits, and `mpirun` then ends the others. One that succeeded answers any that
 * still expect a sum, so that they fail instead of waiting. */
static void leave(int status, void* unused) {
  (void)unused;
  if (status != 0 || getpid() != job.process || pthread_mutex_trylock(&job.lock) != 0) return;
  const intention ended = {HAS_ENDED, 0};
  const char* error = NULL;
  do error = exchange(ended);
  while (error == NULL && dissenter(ended) >= 0);
  if (error == NULL) mpi.finalize();
  pthread_mutex_unlock(&job.lock);
}

/* Processes that may run on the same cores share them out. */
static const char* share_cores(void) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  sched_getaffinity(0, sizeof cores, &cores);
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  const intention place = {0, mix(mix(1, host, sizeof host), &cores, sizeof cores)};
  const char* error = exchange(place);
  if (error != NULL) return error;
  int sharers = 0;
  for (int rank = 0; rank < job.size; ++rank) sharers += job.intentions[rank].hash == place.hash;
  if (sharers > 1 && tdl_share_cores != NULL)
    tdl_share_cores(CPU_COUNT(&cores) > sharers ? CPU_COUNT(&cores) / sharers : 1);
  return NULL;
}

static const char* join_mpi(void) {
  const char* error = load_mpi();
  if (error != NULL) return error;
  int was_started = 0, is_finalized = 0, level = 0, rank = 0, size = 1;
  mpi.initialized(&was_started);
  mpi.finalized(&is_finalized);
  if (is_finalized) return "MPI has been finalised";
  if (!was_started && mpi.init_thread(NULL, NULL, THREAD_SERIALIZED, &level) != 0)
    return "MPI could not start";
  /* A communicator of its own keeps these messages, and their errors, apart from the calling program's. */
  if ((error = checked(mpi.duplicate(mpi.world, &job.communicator))) != NULL) return error;
  mpi.set_error_handler(job.communicator, mpi.errors_return);
  mpi.rank(job.communicator, &rank);
  mpi.size(job.communicator, &size);
  const char* launched = getenv("PMI_SIZE");
  if (launched != NULL && strtol(launched, NULL, 10) > size)
    return failure("Open MPI cannot reach the job's %s processes: start them with its own `mpirun`",
                   launched);
  if ((job.intentions = calloc((size_t)size, sizeof(intention))) == NULL) return "out of memory";
  job.rank = rank;
  job.size = size;
  job.process = getpid();
  if (!was_started) on_exit(leave, NULL);
  return share_cores();
}

static bool is_launched(void) {
  return getenv("OMPI_COMM_WORLD_SIZE") != NULL || getenv("PMIX_RANK") != NULL || getenv("PMI_SIZE") != NULL;
}

const char* tdl_dist_join(int64_t* rank, int64_t* size) {
  pthread_mutex_lock(&job.lock);
  const char* error = !job.has_joined && is_launched() ? join_mpi() : NULL;
  job.has_joined = error == NULL;
  pthread_mutex_unlock(&job.lock);
  *rank = job.rank;
  *size = job.size;
  return error;
}

int tdl_dist_rank(void) { return job.rank; }
int tdl_dist_size(void) { return job.size; }

static size_t width_of(int element) {
  if (element == TDL_DIST_F64 || element == TDL_DIST_I64) return 8;
  return element == TDL_DIST_F32 || element == TDL_DIST_I32 ? 4 : 1;
}

/* Integers and bools all travel as i64: that saves messages, and Open MPI's sum of bytes may saturate. */
static int carrier_of(int element) { return element <= TDL_DIST_F64 ? element : TDL_DIST_I64; }

static void pack(const tdl_dist_leaf* leaf, void* part) {
  if (leaf->element == carrier_of(leaf->element)) {
    memcpy(part, leaf->addend, (size_t)leaf->count * width_of(leaf->element));
    return;
  }
  for (int64_t k = 0; k < leaf->count; ++k) {
    ((int64_t*)part)[k] =
        leaf->element == TDL_DIST_I32 ? ((const int32_t*)leaf->addend)[k] : ((const uint8_t*)leaf->addend)[k];
  }
}

static void unpack(const tdl_dist_leaf* leaf, void* part) {
  if (leaf->element == carrier_of(leaf->element)) {
    memcpy(leaf->sum, part, (size_t)leaf->count * width_of(leaf->element));
    return;
  }
  for (int64_t k = 0; k < leaf->count; ++k) {
    const int64_t sum = ((const int64_t*)part)[k];
    if (leaf->element == TDL_DIST_I32) {
      ((int32_t*)leaf->sum)[k] = (int32_t)sum;
    } else {
      ((uint8_t*)leaf->sum)[k] = leaf->element == TDL_DIST_BOOL ? sum != 0 : (uint8_t)sum;
    }
  }
}

/* Visits the leaves that travel as `carrier` with their places in the message, and returns its elements. */
static int64_t lay_out(const tdl_dist_leaf* leaves, int count, int carrier,
                       void (*visit)(const tdl_dist_leaf*, void*)) {
  int64_t elements = 0;
  for (const tdl_dist_leaf* leaf = leaves; leaf != leaves + count; ++leaf) {
    if (carrier_of(leaf->element) != carrier || leaf->count == 0) continue;
    if (visit != NULL) visit(leaf, (char*)job.message + (size_t)elements * width_of(carrier));
    elements += leaf->count;
  }
  return elements;
}

static const char* sum_as(const tdl_dist_leaf* leaves, int count, int carrier, handle type) {
  const int64_t elements = lay_out(leaves, count, carrier, pack);
  for (int64_t done = 0; done < elements; done += INT_MAX) {
    void* part = (char*)job.message + (size_t)done * width_of(carrier);
    const int length = elements - done < INT_MAX ? (int)(elements - done) : INT_MAX;
    const char* error = checked(mpi.all_reduce(IN_PLACE, part, length, type, mpi.sum, job.communicator));
    if (error != NULL) return error;
  }
  lay_out(leaves, count, carrier, unpack);
  return NULL;
}

static const char* agree_on(const tdl_dist_leaf* leaves, int count, const char* label) {
  intention own = {0, 1, mix(1, label, strlen(label))};
  for (int k = 0; k < count; ++k) {
    const int64_t type[] = {leaves[k].element, leaves[k].count};
    own.elements += leaves[k].count;
    own.hash = mix(own.hash, type, sizeof type);
  }
  const char* error = exchange(own);
  const int other = error == NULL ? dissenter(own) : -1;
  if (other < 0) return error;
  const long long theirs = job.intentions[other].elements;
  if (theirs == HAS_ENDED)
    return failure("every rank must make this call, but rank %d has ended without it", other);
  if (job.intentions[other].hash == own.hash)
    return failure("under a derivative every rank must reach the same call, but rank %d is at another",
                   other);
  return failure(
      "every rank must send the same types and sizes, but rank %d sends %lld elements and rank %d sends "
      "%lld%s",
      job.rank, (long long)own.elements, other, theirs, theirs == own.elements ? " in other leaves" : "");
}

static const char* sum_over_ranks(const tdl_dist_leaf* leaves, int count, const char* label) {
  const int carriers[] = {TDL_DIST_F32, TDL_DIST_F64, TDL_DIST_I64};
  const handle types[] = {mpi.f32, mpi.f64, mpi.i64};
  for (int k = 0; k < 3; ++k) {
    const size_t bytes = (size_t)lay_out(leaves, count, carriers[k], NULL) * width_of(carriers[k]);
    if (bytes <= job.capacity) continue;
    free(job.message);
    job.message = malloc(bytes);
    job.capacity = job.message != NULL ? bytes : 0;
    if (job.message == NULL) return failure("out of memory for a message of %zu bytes", bytes);
  }
  const char* error = agree_on(leaves, count, label);
  for (int k = 0; k < 3 && error == NULL; ++k) error = sum_as(leaves, count, carriers[k], types[k]);
  return error;
}

const char* tdl_dist_all_reduce(const tdl_dist_leaf* leaves, int count, const char* label) {
  if (job.size == 1) {
    for (const tdl_dist_leaf* leaf = leaves; leaf != leaves + count; ++leaf) {
      if (leaf->count > 0) memmove(leaf->sum, leaf->addend, (size_t)leaf->count * width_of(leaf->element));
    }
    return NULL;
  }
  pthread_mutex_lock(&job.lock);
  const char* error = sum_over_ranks(leaves, count, label);
  pthread_mutex_unlock(&job.lock);
  return error;
}
