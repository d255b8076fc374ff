#pragma once
#include "ir/size.h"

namespace tdl::ir {

/// Whether `size >= 0` follows from the ranges of the indices, size variables and bounded values in it,
/// and from `facts`, each of which is known to be `>= 0`. False means only that no proof was found.
bool proves_non_negative(const Size& size, const Sizes& facts = {});

/// Whether `size` is made of indices and size variables alone, so that it cannot have wrapped.
bool is_free_of_data(const Size& size);

/// Appends what is `>= 0` wherever the bool `condition` equals `holds`. Returns whether that is all that
/// the condition says.
bool collect_facts(const Value& condition, bool holds, Sizes& facts);

}  // namespace tdl::ir
