#pragma once
#include <cstddef>
#include <functional>
#include <string_view>

namespace tdl::runtime {

/// Somewhere that text goes.
struct Output {
  std::function<void(std::string_view)> write;
  bool is_terminal = false;
  bool has_colour = false;
  std::size_t width = 80;
};

/// These look at the stream as it is now, and honour NO_COLOR. Each write is flushed.
Output standard_output();
Output standard_error();

}  // namespace tdl::runtime
