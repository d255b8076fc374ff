// Memory between pages that fault when touched. Linking with --wrap=tdl_allocate and --wrap=tdl_release puts
// the temporaries of compiled code there too, apart from the small ones on its stack.
#pragma once
#include <cstdint>

#include "base/tensor.h"

namespace tdl::testing {

enum class Edge : std::uint8_t { start, end };

/// A tensor like `model` whose given edge touches such a page. Every byte is 0xFF, so a float is NaN.
Tensor guarded_like(const Tensor& model, Edge edge);

}  // namespace tdl::testing
