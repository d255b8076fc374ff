#pragma once
#include <functional>

namespace tdl::driver {

/// Runs `task`, which must not throw, on a stack of gigabytes whose pages exist only once they are touched:
/// the passes recurse as deeply as programs nest. It stays on this thread, and so receives its signals.
int run_on_large_stack(const std::function<int()>& task);

}  // namespace tdl::driver
