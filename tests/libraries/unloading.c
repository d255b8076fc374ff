/* Opens and closes libfaults.so while a thread that has called it lives on. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

#include "check.h"

enum { SIDE = 512 };
static float zeros[SIDE * SIDE];

static void* open_call_and_close(void* nothing) {
  void* library = dlopen("./libfaults.so", RTLD_NOW);
  CHECK(library != NULL);
  int (*total)(int64_t, int64_t, const float*, float*);
  int (*hungry)(int64_t, int64_t, float*);
  *(void**)&total = dlsym(library, "faults_total");
  *(void**)&hungry = dlsym(library, "faults_hungry");
  float y = 0;
  CHECK(total(SIDE, SIDE, zeros, &y) == 0 && y == SIDE * SIDE && hungry(SIDE, 0, &y) == 0 && y == 1);
  CHECK(dlclose(library) == 0);
  return nothing;
}

int main(void) {
  for (int trip = 0; trip < 3; ++trip) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, open_call_and_close, NULL) == 0 && pthread_join(thread, NULL) == 0);
    open_call_and_close(NULL);
  }
  puts("done");
  return 0;
}
