#define _POSIX_C_SOURCE 200809L
#include "faults.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { SIDE = 1024, THREADS = 4 };
static float zeros[SIDE * SIDE];

static bool says(int status, const char* text) {
  if (status != 0 && strstr(faults_last_error(), text)) return true;
  printf("status %d: %s\n", status, faults_last_error());
  return false;
}

static void add_up(void) {
  float sum = 0;
  CHECK(faults_total(SIDE, SIDE, zeros, &sum) == 0 && sum == SIDE * SIDE);
}

static void* fail_repeatedly(void* index) {
  const int64_t i = *(int64_t*)index;
  char text[32];
  float y;
  sprintf(text, "%d", (int)i);
  CHECK(*faults_last_error() == 0);
  for (int trip = 0; trip < 5; ++trip) {
    const int status = faults_pick(2, zeros, i, &y);
    add_up();
    CHECK(says(status, text));
  }
  return NULL;
}

int main(void) {
  float y;
  const faults_Box zero = {zeros}, hollow = {NULL};
  CHECK(says(faults_pick(5, zeros, 17, &y), "faults.tdl:3:"));
  CHECK(says(faults_pick(-4, zeros, 0, &y), "the size N is -4"));
  CHECK(says(faults_pick(5, NULL, 0, &y), "x is null"));
  CHECK(says(faults_pick(5, zeros, 0, NULL), "result0 is null"));
  CHECK(says(faults_positive(NULL, &y), "box is null"));
  CHECK(says(faults_positive(&hollow, &y), "box->value is null"));
  CHECK(says(faults_positive(&zero, &y), "100%s sure"));
  CHECK(says(faults_total(INT64_C(1) << 32, INT64_C(1) << 32, zeros, &y), "overflows"));
  CHECK(says(faults_hungry(INT64_C(1) << 28, 0, &y), "memory"));
  CHECK(says(faults_hungry(INT64_C(1) << 32, 0, &y), "faults.tdl:"));
  CHECK(says(faults_wrapping(INT64_C(1) << 62, NULL, 0, &y), "memory"));
  CHECK(faults_wrapping(3, NULL, 8, &y) == 0 && y == 2);

  pthread_t threads[THREADS];
  int64_t indices[THREADS] = {111, 222, 333, 444};
  for (int k = 0; k < THREADS; ++k) pthread_create(&threads[k], NULL, fail_repeatedly, &indices[k]);
  for (int k = 0; k < THREADS; ++k) pthread_join(threads[k], NULL);

  add_up();
  if (fork() == 0) {
    alarm(60);
    add_up();
    _exit(0);
  }
  int status = 1;
  CHECK(wait(&status) > 0 && status == 0);
  puts("done");
  return 0;
}
