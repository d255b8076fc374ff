// Elementwise operations. Each is a map of scalar reads, and works leaf by leaf on tuples and structs.
#pragma once
#include <span>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// `name` is what the user called it.
Value apply_primitive(Context& context, ir::Primitive primitive, std::span<const Value> operands,
                      std::string_view name);
/// Any operator but `@`, with both operands evaluated.
Value apply_operator(Context& context, syntax::Operator op, const Value& left, const Value& right);
Value apply_operator(Context& context, syntax::Operator op, const Value& operand);
Value cast_leaves(Context& context, const Value& value, Element target);

/// The type in which `primitive` computes on `operands`.
Element operand_element(Context& context, ir::Primitive primitive, std::span<const Numeric> operands,
                        std::string_view name);
ir::Sizes broadcast_shape(const Context& context, std::span<const Numeric> operands, std::string_view name);
/// Whether a tensor of `shape` can stand for one of shape `target`.
bool broadcasts_to(const ir::Sizes& shape, const ir::Sizes& target);
/// The element of `tensor` at an index into a shape that it broadcasts to.
ir::Value read_broadcast(ir::Builder& builder, const ir::Value& tensor, const ir::Sizes& index);

}  // namespace tdl::frontend
