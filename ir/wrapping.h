// Integers wrap, but the prover and the rules for division take a polynomial at its true value. The two agree
// only while that value fits in an i64, so what a program compares, divides or counts to is first `wrapped`.
//
// Constants and data have exact ranges. A size variable or a loop's trips are taken to be below 2^36, and
// each further one in a product to add at most 12 bits, as they do in a count of elements.
#pragma once
#include "ir/size.h"

namespace tdl::ir {

/// The true values that a polynomial can take.
struct Range {
  long double least = 0;  // the type holds every i64 exactly
  long double greatest = 0;

  bool is_within(long double magnitude) const { return -magnitude <= least && greatest < magnitude; }
};

/// `facts`, each `>= 0`, narrow the ranges of data.
Range range_of(const Size& size, const Sizes& facts = {});
bool fits(const Size& size, const Sizes& facts = {});

/// The same number as the machine has it: `size` if that fits, and else an atom of which nothing is assumed.
Size wrapped(const Size& size, const Sizes& facts = {});
/// Such an atom is spelled `size // 1`.
bool is_wrapped(const Atom& atom);

/// For an index that is known to be in range: `index`, unless it may have wrapped all the way round to there.
Size as_position(const Size& index);

/// For a shape: opens the atoms that can wrap only if the size is absurd either way, so that `(n + 1) // 2`
/// is the length of `x[::2]` even if `n` is data.
Size as_length(const Size& size);

/// The largest magnitude among the coefficients and the offset.
double largest_coefficient(const Size& size);
/// Whether coefficients are small enough for two such sizes to be subtracted.
bool is_moderate(const Size& size);

}  // namespace tdl::ir
