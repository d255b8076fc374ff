#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// Keeps an f32 accumulator's additions in f64 where so many may meet at one element that the total would
/// drift:
///
///     for n in 0..N { totals[bin[n]] += x[n] }
///
/// becomes
///
///     var wide = f64(zeros_like(totals))
///     for n in 0..N { wide[bin[n]] += f64(x[n]) }
///     totals = f32(f64(totals) + wide)
///
/// Where that depends on sizes that are not known, a short accumulation gets both forms and an `if`.
Function widen_long_sums(const Function& function);

}  // namespace tdl::ir
