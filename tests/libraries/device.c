/* A caller that keeps its tensors on the GPU. */
#include "device.h"

#include <string.h>

#include "check.h"
#include "runtime/cuda/driver_api.h"

#define DECLARE(name, ...) CUresult name(__VA_ARGS__);
TDL_CUDA_FUNCTIONS(DECLARE)
DECLARE(cuStreamCreate, CUstream*, unsigned)
DECLARE(cuStreamQuery, CUstream)

static CUstream stream;

static void* upload(const void* elements, size_t bytes) {
  CUdeviceptr address;
  CHECK(cuMemAlloc_v2(&address, bytes) == 0 && cuMemcpyHtoDAsync_v2(address, elements, bytes, stream) == 0);
  CHECK(cuStreamSynchronize(stream) == 0);
  return (void*)(uintptr_t)address;
}

static float element(const float* device, int position) {
  float value;
  CHECK(cuMemcpyDtoHAsync_v2(&value, (uintptr_t)(device + position), sizeof value, stream) == 0);
  CHECK(cuStreamSynchronize(stream) == 0);
  return value;
}

static bool says(int status, const char* text) { return status != 0 && strstr(device_last_error(), text); }

static void steps_queue_up_without_waiting(void) {
  const float offset = 1;
  float* weights = upload((float[]){1, 2, 3}, 12);
  const float* x = upload((float[]){1, 0, 0, 0, 1, 2}, 24);
  float* value = upload((float[]){0}, 4);
  const device_Line line = {weights, &offset};
  for (int trip = 0; trip < 2; ++trip) CHECK(device_step_cuda(stream, 2, &line, x, value, weights) == 0);
  CHECK(cuStreamQuery(stream) == CUDA_ERROR_NOT_READY);
  CHECK(device_tdl_synchronize(stream) == 0);
  CHECK(element(value, 0) == 5 && element(weights, 0) == -1 && element(weights, 2) == -1);
}

static void results_may_share_be_unaligned_or_be_empty(void) {
  enum { N = 3000 };
  float numbers[N];
  for (int k = 0; k < N; ++k) numbers[k] = (float)k;
  float* x = upload(numbers, sizeof numbers);
  CHECK(device_reversed_cuda(stream, N, x, x) == 0);
  for (int k = 0; k < N; k += 333) CHECK(element(x, k) == N - 1 - k);
  CHECK(device_reversed_cuda(stream, 2, x + 1, x + 5) == 0 && element(x, 5) == N - 3 &&
        element(x, 7) == N - 8);
  CHECK(device_reversed_cuda(stream, 0, NULL, NULL) == 0);
  CHECK(device_counting_cuda(stream, 3, x) == 0 && element(x, 2) == 2 && element(x, 3) == N - 4);
  CHECK(says(device_reversed_cuda(stream, N, numbers, x), "not in device memory"));
  CHECK(says(device_reversed_cuda(stream, -1, x, x), "negative"));
}

static void a_fault_is_collected_once(void) {
  const float* x = upload((float[]){5, 6}, 8);
  float* y = upload((float[]){0, 0}, 8);
  int64_t n = 2, *at = upload((int64_t[]){1, 77}, 16);
  CHECK(device_take_at_cuda(stream, 2, 2, x, at, y) == 0);
  CHECK(says(device_tdl_synchronize(stream), "device.tdl:10:") && says(1, "77"));
  CHECK(device_tdl_synchronize(stream) == 0);
  CHECK(device_tdl_call_cuda(2, stream, (void*[]){&n, &(int64_t){1}, (void*)x, at, y}) == 0);
  CHECK(device_tdl_synchronize(stream) == 0 && element(y, 0) == 6);
}

int main(void) {
  CUcontext context;
  CHECK(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0 && cuCtxPushCurrent_v2(context) == 0);
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == 0);
  steps_queue_up_without_waiting();
  results_may_share_be_unaligned_or_be_empty();
  a_fault_is_collected_once();
  puts("done");
  return 0;
}
