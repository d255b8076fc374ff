/* Calls and their faults. */
#include "kernel.h"

#include "float_mode.h"

/* A program may also hold a static library of version 0.1, which defines these too. */
#pragma weak tdl_run
#pragma weak tdl_fault
#pragma weak tdl_perform

int tdl_run(tdl_kernel* kernel, tdl_call* call, void* const* arguments) {
  const uint64_t mark = tdl_mark();
  const int status = kernel(call, arguments);
  if (status != TDL_OK) tdl_unwind(mark);
  return status;
}

int tdl_flushing_subnormals(tdl_call* call, void* const* arguments, tdl_kernel* kernel) {
  const uint64_t callers_mode = tdl_float_mode();
  tdl_set_float_mode(callers_mode | TDL_FLUSH_SUBNORMALS);
  const int status = kernel(call, arguments);
  tdl_set_float_mode(callers_mode);
  return status;
}

void tdl_fault(tdl_call* call, int32_t site, const int64_t* integers, int32_t count) {
  call->site = site;
  for (int32_t k = 0; k < count; ++k) call->integers[k] = integers[k];
}

int tdl_perform(tdl_call* call, int32_t effect, void* const* leaves, const int64_t* sizes) {
  call->site = effect;
  return call->perform(call, effect, leaves, sizes) == 0 ? TDL_OK : TDL_EFFECT_FAILED;
}
