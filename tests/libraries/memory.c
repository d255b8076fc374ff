/* Counts what the library asks of the allocator, by standing in front of glibc's. */
#define _DEFAULT_SOURCE
#include "memory.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "check.h"
#include "status.h"

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static int requests;

#define COUNTED(call) return __atomic_add_fetch(&requests, 1, __ATOMIC_RELAXED), call
void* malloc(size_t bytes) { COUNTED(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { COUNTED(__libc_calloc(count, bytes)); }
void* realloc(void* memory, size_t bytes) { COUNTED(__libc_realloc(memory, bytes)); }
void* memalign(size_t alignment, size_t bytes) { COUNTED(__libc_memalign(alignment, bytes)); }
void* aligned_alloc(size_t alignment, size_t bytes) { COUNTED(__libc_memalign(alignment, bytes)); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) {
  COUNTED((*memory = __libc_memalign(alignment, bytes)) == NULL);
}

enum { N = 200, HUGE_N = 2000 };
static float x[HUGE_N * HUGE_N];

/* There is then room for small temporaries, but not for a thread's stack. */
static void leave_little_memory(void) {
  const struct rlimit limit = {(rlim_t)(process_status("VmSize: %ld") + 1500) * 1024, RLIM_INFINITY};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

/* Touching any page of the cache but the first is a signal. */
static void an_update_costs_its_elements(void) {
  enum { ROWS = 1 << 24 };
  float* cache = mmap(NULL, sizeof(float) * 2 * ROWS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(cache, 1, PROT_READ | PROT_WRITE) == 0);
  CHECK(memory_remember(ROWS, cache, 3, (float[]){4, 5}, cache) == 0 && cache[7] == 5);
}

static void tapes_that_grow_leave_one_behind(void) {
  enum { WIDTH = 4096, STEPS = 2000, TAPE_KILOBYTES = WIDTH * STEPS * sizeof(double) / 1024 };
  static double start[WIDTH], slopes[WIDTH];
  const long before = process_status("VmRSS: %ld");
  for (int steps = 100; steps <= STEPS; steps += 100) CHECK(memory_tape(WIDTH, start, steps, slopes) == 0);
  CHECK(slopes[0] == 1 && process_status("VmRSS: %ld") - before < 2 * TAPE_KILOBYTES);
  const int warm = requests;
  for (int steps = STEPS; steps > 0; steps -= 700) CHECK(memory_tape(WIDTH, start, steps, slopes) == 0);
  CHECK(requests == warm);
  memory_tdl_release();
  CHECK(process_status("VmRSS: %ld") - before < TAPE_KILOBYTES / 20);
  CHECK(memory_tape(WIDTH, start, 10, slopes) == 0);
}

int main(int count, char** words) {
  double s[4] = {0}, derivatives[16];
  float total = 1;
  if (count > 1 && strcmp(words[1], "starved") == 0) {
    leave_little_memory();
    CHECK(memory_large(HUGE_N, x, &total) == 2 && strstr(memory_last_error(), "memory.tdl:3:"));
    CHECK(memory_large(N, x, &total) == 0 && total == 0);
  } else if (count > 1) {
    tapes_that_grow_leave_one_behind();
  } else {
    const int before = requests;
    an_update_costs_its_elements();
    CHECK(memory_small(s, derivatives) == 0 && requests == before);
    CHECK(memory_large(N, x, &total) == 0 && requests > before);
    const int warm = requests;
    for (int trip = 0; trip < 20; ++trip) CHECK(memory_large(N, x, &total) == 0);
    printf("%d allocations, ", requests - warm);
  }
  printf("%ld threads\n", process_status("Threads: %ld"));
  return 0;
}
