#pragma once
#include "ir/size.h"

namespace tdl::ir {

/// Whether `size >= 0`, before any wrapping, follows from the ranges of the indices, size variables and
/// bounded values in it, and from `facts`, each of which is known to be `>= 0`. False means only that no
/// proof was found.
bool proves_non_negative(const Size& size, const Sizes& facts = {});

/// Whether `size` is made of indices and size variables alone, with no part that is taken to have wrapped.
bool is_free_of_data(const Size& size);

/// `high - low`, with the sign that a program's comparison of the two would find.
std::optional<Size> gap_between(const Size& low, const Size& high, const Sizes& facts = {});

/// Appends what is `>= 0` wherever the bool `condition` equals `holds`. Returns whether that is all that
/// the condition says.
bool collect_facts(const Value& condition, bool holds, Sizes& facts);
/// The same, where `known` and not `facts` says what holds already.
bool collect_facts(const Value& condition, bool holds, Sizes& facts, const Sizes& known);

/// `n` for `maximum(n, 0)`, and otherwise `extent`. The two are equal wherever an index below them exists.
Size when_entered(const Size& extent);

}  // namespace tdl::ir
