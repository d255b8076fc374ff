/* A program with OpenMP of its own, which opens libraries late. Prints how many threads it has in the end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "status.h"

void omp_set_num_threads(int count);

enum { N = 1 << 20 };
static float zeros[N];

static void* call(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  CHECK(library != NULL);
  int (*total)(int64_t, const float*, float*);
  *(void**)&total = dlsym(library, "host_total");
  float y = 0;
  CHECK(total(N, zeros, &y) == 0 && y == N);
  return library;
}

static void* call_and_close(void* path) {
  CHECK(dlclose(call(path)) == 0);
  return NULL;
}

int main(int count, char** words) {
  CHECK(count == 2);
  if (strcmp(words[1], "fork") == 0) {
#pragma omp parallel num_threads(2)
    CHECK(getpid() > 0);
    int status = 1;
    if (fork() != 0) return wait(&status) < 0 || status != 0;
    alarm(60);
  }
  if (strcmp(words[1], "set") == 0) omp_set_num_threads(5);
  if (strcmp(words[1], "inside") == 0) {
#pragma omp parallel num_threads(2)
    call("./libhost.so");
  } else if (strcmp(words[1], "plug-ins") == 0) {
    for (int trip = 0; trip < 4; ++trip) {
      pthread_t thread;
      CHECK(pthread_create(&thread, NULL, call_and_close, trip % 2 ? "./one.so" : "./two.so") == 0);
      CHECK(pthread_join(thread, NULL) == 0);
    }
    return 0;
  } else {
    call("./libhost.so");
    call("./copy.so");
  }
  printf("%ld\n", process_status("Threads: %ld"));
  return 0;
}
