/* What the generated entry points of an emitted library are written in. One C file of each library includes
 * it. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "effects.h"
#include "kernel.h"

static _Thread_local char tdl_error[2048];

__attribute__((cold)) static int tdl_fail(int status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(tdl_error, sizeof tdl_error, format, values);
  va_end(values);
  return status;
}

/* `formats` has the message of each fault site, with %lld for each integer. */
__attribute__((cold)) static inline int tdl_report(int status, const tdl_call* call,
                                                   const char* const* formats) {
  if (status == TDL_EFFECT_FAILED) return status; /* which has left its message */
  long long n[8];
  for (int k = 0; k < 8; ++k) n[k] = call->integers[k];
  return tdl_fail(status, formats[call->site], n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]);
}

/* Arithmetic on sizes, as ir/size.h defines it, but noting an overflow. */
static inline int64_t tdl_add(bool* overflow, int64_t a, int64_t b) {
  *overflow |= __builtin_add_overflow(a, b, &a);
  return a;
}

static inline int64_t tdl_multiply(bool* overflow, int64_t a, int64_t b) {
  *overflow |= __builtin_mul_overflow(a, b, &a);
  return a;
}

static inline int64_t tdl_floor_divide(bool* overflow, int64_t a, int64_t b) {
  if (b == 0 || b == -1) return tdl_multiply(overflow, a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t tdl_minimum(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tdl_maximum(int64_t a, int64_t b) { return a < b ? b : a; }

/* The bytes of a tensor, or -1 if a size is negative. No address space holds more than 2^56. */
static inline int64_t tdl_bytes(bool* overflow, int64_t element_size, int rank, const int64_t* shape) {
  bool is_empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) return -1;
    is_empty |= shape[axis] == 0;
  }
  int64_t bytes = is_empty ? 0 : element_size;
  for (int axis = 0; axis < rank; ++axis) bytes = tdl_multiply(overflow, bytes, shape[axis]);
  *overflow |= bytes >> 56 != 0;
  return bytes;
}

/* Points `*argument` at a copy of its bytes, which lasts until tdl_unwind. */
static inline bool tdl_copy_argument(void** argument, int64_t bytes) {
  if (bytes == 0) return true;
  void* copy = tdl_allocate(bytes, 1);
  if (copy != NULL) *argument = memcpy(copy, *argument, (size_t)bytes);
  return copy != NULL;
}

/* The `context` of a call with effect sites. */
typedef struct tdl_context {
  void* handler;
  void* const* results;
} tdl_context;

/* For a result whose shape the kernel works out. */
static inline int tdl_deliver(void* result, const void* elements, int64_t element_size, int rank,
                              const int64_t* shape, const char* null_message) {
  bool overflow = false;
  const int64_t bytes = tdl_bytes(&overflow, element_size, rank, shape);
  if (bytes <= 0) return 0;
  if (result == NULL) return tdl_fail(1, "%s", null_message);
  memmove(result, elements, (size_t)bytes);
  return 0;
}

static inline int tdl_effect(tdl_context* context, const char* position, int kind, const tdl_node* nodes,
                             void* const* leaves, const int64_t* sizes) {
  char reason[sizeof tdl_error];
  if (tdl_effect_perform(&context->handler, kind, nodes, leaves, sizes, reason, sizeof reason) == 0) return 0;
  return tdl_fail(1, "%s%s", position, reason);
}
