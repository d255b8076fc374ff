#pragma once
#include "runtime/bridge/effects.h"
#include "runtime/effects.h"

namespace tdl::runtime {

/// A `tdl_effects`'s two functions. The first also takes the way to save.
int perform_for_library(Saver save, void** handler, int kind, const tdl_node* nodes, void* const* leaves,
                        const int64_t* sizes, char* error, size_t error_size);
void finish_for_library(void* handler);

}  // namespace tdl::runtime
