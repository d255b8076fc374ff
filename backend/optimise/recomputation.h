#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// Never stores a tensor that dwarfs what it is made from. It is made a tile of rows at a time where it is
/// needed, again for the backward pass, and only as far along each row as a mask lets it matter:
///
///     let s = [where(j <= i, q[i] @ k[j], -inf) for i in 0..N, j in 0..N]
///     let total = [sum(exp(s[i, j]) for j in 0..N) for i in 0..N]
///
/// becomes
///
///     for tile in 0..N // 128 {
///         let s = [… for i in 0..128, j in 0..128 * (tile + 1)]
///         total[128 * tile:128 * (tile + 1)] = [sum(exp(s[i, j]) for j in 0..128 * (tile + 1)) for i in
///         0..128]
///     }
ir::Function recompute_by_tiles(const ir::Function& function);

}  // namespace tdl::schedule
