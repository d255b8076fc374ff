#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// The sizes that are small, for `with_small_sizes`.
constexpr std::int64_t small_size = 16;

/// The size variables that set the work of a loop of many nests, such as `N` but not `L` in
///
///     for t in 0..L { p = a @ p @ transpose(a) + ... }    # a: f64[N, N]
///
/// If they turn out small, starting each nest's threads, tiles and copies would take most of the time.
ir::Values sizes_of_long_trips(const ir::Function& function);

/// The function for when none of `variables` passes `small_size`, which the prover then knows.
ir::Function with_small_sizes(const ir::Function& function, const ir::Values& variables);

}  // namespace tdl::schedule
