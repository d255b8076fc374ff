// The rules by which untyped numbers take a type.
#pragma once
#include <span>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// The element type that values take when they meet, if there is one.
std::optional<Element> common_element(std::span<const Numeric> values);
/// Whether `value` takes the type `target` without a cast.
bool can_become(const Numeric& value, Element target);
/// The cast that would let two types meet.
std::vector<Note> cast_advice(Element left, Element right);

/// Notes that `value` meets `target`, and fails if it is a constant that does not fit.
void meet(Context& context, const Numeric& value, Element target);
/// `value` as `target`, which it can become.
Numeric convert(Context& context, const Numeric& value, Element target);
/// Frees what was computed from the untyped `variables`, whose scope has ended before they met a type, to
/// adapt afresh at each use.
Value outlive(const Value& value, const std::vector<Numeric>& variables);
/// `T(value)`.
Numeric cast(Context& context, const Numeric& value, Element target);

/// The type that an untyped value ends as.
ElementType final_type(const Context& context, Element element);
/// Gives every untyped leaf its final type.
Value settle(Context& context, const Value& value);

/// An integer scalar as a polynomial. `what` names it in an error.
ir::Size as_size(Context& context, const Value& value, std::string_view what);
/// The same, for an integer that is not a length, and may well be huge.
ir::Size as_integer(Context& context, const Value& value, std::string_view what);
/// A tensor of bools.
Numeric as_bools(Context& context, const Value& value, std::string_view what);
/// A scalar bool.
Numeric as_condition(Context& context, const Value& value, std::string_view what);

}  // namespace tdl::frontend
