#pragma once
#include <cstdint>

#include "ir/operation.h"
#include "ir/printer/layout.h"

namespace tdl::ir::printer {

enum class Precedence : std::uint8_t {
  lowest,
  disjunction,
  conjunction,
  negation,
  comparison,
  sum,
  product,
  unary,
  power,
  atom,
};

struct Expression {
  Text text;
  Precedence precedence = Precedence::atom;
  /// The type of a bare literal, which needs a cast unless it meets a typed operand. Untyped i64s never do.
  std::optional<ElementType> untyped;

  /// In parentheses if it binds less tightly than `least`.
  Text at(Precedence least) const;
  /// The text, with its type left to no chance.
  Text typed() const;
};

using Expressions = std::vector<Expression>;

Expression call(std::string_view function, const Texts& arguments);
Expression literal(Scalar scalar);
Expression literal(const Tensor& tensor);
Expression primitive_expression(const Operation& op, Expressions operands);
Expression stack_expression(Expressions elements);

/// Whether printed code needs this keyword or prelude name, so that nothing may shadow it.
bool is_reserved(std::string_view name);

}  // namespace tdl::ir::printer
