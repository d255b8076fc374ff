// Operations on several values of one structure.
#pragma once
#include <span>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

bool same_layout(const Aggregate& left, const Aggregate& right);
/// Fails if `value` cannot be used, and otherwise returns it.
Value usable(const Context& context, const Value& value);

using ComplexOperation = std::function<Value(std::span<const Value>)>;

/// Applies `operation`, called `name`, to corresponding leaves. A scalar stands beside every leaf. Tensors of
/// which some are complex go to `on_complex`, or without that are taken part by part.
Value zip_leaves(Context& context, std::span<const Value> operands, std::string_view name,
                 const std::function<Value(std::span<const Numeric>)>& operation,
                 const ComplexOperation& on_complex = {});

/// The text of an error about two parts whose types differ. `path` is empty, or like `.weight[0]`.
using Mismatch =
    std::function<std::string(const std::string& path, const std::string& first, const std::string& other)>;

/// The element type of each leaf when values of one type, untyped numbers aside, meet.
std::vector<Element> unify(Context& context, std::span<const Value> values, const Mismatch& mismatch);
Value convert_leaves(Context& context, const Value& value, std::span<const Element> elements);
/// ` in .weight`, or nothing for an empty path.
std::string in_part(const std::string& path);

/// `[items…]`.
Value stack(Context& context, Values items);

/// The layout of a value for the outside world. Appends its leaves, which must be typed. See `interleaved`
/// too.
Structure structure_of(const Value& value, ir::Values& leaves);

}  // namespace tdl::frontend
