// A complex tensor is a struct of two float tensors, `real` and `imag`, and an array over all their axes. So
// indexing, updates, loops and derivatives treat it as they do any tree, and the IR never sees one. Its
// arithmetic is in stdlib/prelude/8_complex.tdl.
#pragma once
#include <span>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// The names of the struct, and of the one that holds a complex tensor's interleaved form as its only field.
/// No program can spell them.
inline constexpr std::string_view complex_name = "complex parts";
inline constexpr std::string_view interleaved_name = "complex pairs";

bool is_complex(const Value& value);
bool is_interleaved(const Value& value);
bool holds_complex(const Value& value);
/// The tensor itself, the real part of a complex one, or null for any other value.
const Numeric* real_part(const Value& value);
/// The element type of a real or complex tensor.
Element element_of(const Value& tensor);

/// The parts have one type.
Value make_complex(const Numeric& real, const Numeric& imaginary);
/// A real tensor as a complex one, with zeros beside it; anything else as it is.
Value as_complex(Context& context, const Value& value);
/// `value` with its real tensors made complex wherever `model` has a complex one.
Value promoted(Context& context, const Value& value, const Value& model);
/// Makes each of `values` complex wherever another is.
void promote_together(Context& context, std::span<Value> values);
/// `value` with each complex tensor replaced.
Value map_complex(const Value& value, const std::function<Value(const Value&)>& transform);

/// A primitive, which the user knows as `name`, of tensors that are not all real.
Value apply_to_complex(Context& context, ir::Primitive primitive, std::span<const Value> operands,
                       std::string_view name);

/// The form that the outside world sees, with a last axis of 2 in each complex tensor. `value` is typed.
Value interleaved(Context& context, const Value& value);
Value make_interleaved(const Numeric& pairs);
/// The inverse of `interleaved`.
Value separated(Context& context, const Value& value);

}  // namespace tdl::frontend
