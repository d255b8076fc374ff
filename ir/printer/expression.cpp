#include "ir/printer/expression.h"

#include <algorithm>
#include <array>
#include <limits>

namespace tdl::ir::printer {
namespace {

struct Operator {
  std::string_view symbol;
  Precedence precedence;
};

std::optional<Operator> binary_operator(Primitive primitive, bool on_bools) {
  using enum Precedence;
  switch (primitive) {
    case Primitive::add: return {{"+", sum}};
    case Primitive::subtract: return {{"-", sum}};
    case Primitive::fusable_multiply:
    case Primitive::multiply: return {{"*", product}};
    case Primitive::divide: return {{"/", product}};
    case Primitive::floor_divide: return {{"//", product}};
    case Primitive::modulo: return {{"%", product}};
    case Primitive::power: return {{"**", power}};
    case Primitive::equal: return {{"==", comparison}};
    case Primitive::not_equal: return {{"!=", comparison}};
    case Primitive::less: return {{"<", comparison}};
    case Primitive::less_equal: return {{"<=", comparison}};
    default: break;
  }
  if (!on_bools) return std::nullopt;
  if (primitive == Primitive::bit_and || primitive == Primitive::minimum) return {{"and", conjunction}};
  if (primitive == Primitive::bit_or || primitive == Primitive::maximum) return {{"or", disjunction}};
  if (primitive == Primitive::bit_xor) return {{"!=", comparison}};
  return std::nullopt;
}

Expression binary(const Operator& op, const Expression& left, const Expression& right) {
  const auto tighter = static_cast<Precedence>(static_cast<int>(op.precedence) + 1);
  const bool groups_left = op.precedence != Precedence::comparison && op.precedence != Precedence::power;
  const Text start = left.at(groups_left ? op.precedence : tighter).append(" ").append(op.symbol);
  return {continued(start, right.at(tighter)), op.precedence};
}

/// Gives the first a type if none has one for the others to take.
void anchor_type(std::span<Expression> expressions) {
  if (std::ranges::all_of(expressions, [](const Expression& each) { return each.untyped.has_value(); })) {
    expressions[0] = {expressions[0].typed()};
  }
}

Texts texts_of(const Expressions& expressions) {
  Texts texts;
  for (const Expression& expression : expressions) texts.push_back(expression.text);
  return texts;
}

Text nested_list(const Tensor& tensor, std::size_t axis, std::int64_t& position) {
  if (axis == tensor.shape.size()) return literal(tensor.get(position++)).text;
  Texts items;
  for (std::int64_t k = 0; k < tensor.shape[axis]; ++k) {
    Text item = nested_list(tensor, axis + 1, position);
    const bool shares_line = axis + 1 == tensor.shape.size() && k % 6 != 0;
    if (shares_line) {
      items.back() += ", " + item;
    } else {
      items.push_back(std::move(item));
    }
  }
  return list("[", items, "]");
}

}  // namespace

Text Expression::at(Precedence least) const { return precedence < least ? "(" + text + ")" : text; }

Text Expression::typed() const { return untyped ? Text(name_of(*untyped)) + "(" + text + ")" : text; }

Expression call(std::string_view function, const Texts& arguments) {
  return {list(Text(function) + "(", arguments, ")")};
}

Expression literal(Scalar scalar) {
  const ElementType type = scalar.type();
  // Its magnitude alone is not an i64.
  if (type == ElementType::i64 && scalar.bits() == std::numeric_limits<std::int64_t>::min()) {
    return {"(" + std::to_string(scalar.bits() + 1) + " - 1)"};
  }
  Expression expression{to_string(scalar)};
  if (expression.text[0] == '-') expression.precedence = Precedence::unary;
  if (type != ElementType::i64 && type != ElementType::boolean) expression.untyped = type;
  return expression;
}

Expression literal(const Tensor& tensor) {
  if (tensor.count() == 0) {
    Texts shape;
    for (const std::int64_t size : tensor.shape) shape.push_back(std::to_string(size));
    return call("full", {tuple(shape), literal(Scalar::from_integer(tensor.element, 0)).typed()});
  }
  std::int64_t position = 0;
  return {Text(name_of(tensor.element)) + "(" + nested_list(tensor, 0, position) + ")"};
}

Expression primitive_expression(const Operation& op, Expressions operands) {
  const Primitive primitive = op.primitive();
  const ElementType type = op.operands.back().element();
  const bool on_bools = type == ElementType::boolean;
  anchor_type(std::span(operands).subspan(primitive == Primitive::select ? 1 : 0));
  // An untyped integer to a negative power would be a float.
  if (primitive == Primitive::power && type == ElementType::i64)
    operands[0] = call("i64", {operands[0].text});
  if (const auto found = binary_operator(primitive, on_bools)) {
    const bool is_order = primitive == Primitive::less || primitive == Primitive::less_equal;
    if (is_order && op.operands[0].constant()) {
      return binary({primitive == Primitive::less ? ">" : ">=", found->precedence}, operands[1], operands[0]);
    }
    return binary(*found, operands[0], operands[1]);
  }
  switch (primitive) {
    case Primitive::negate: return {"-" + operands[0].at(Precedence::power), Precedence::unary};
    case Primitive::bit_not:
      if (on_bools) return {"not " + operands[0].at(Precedence::sum), Precedence::negation};
      return call("bit_xor", {operands[0].text, to_string(Scalar::from_integer(type, -1))});
    case Primitive::select: return call("where", texts_of(operands));
    case Primitive::cast: return call(name_of(op.types[0].element), texts_of(operands));
    default: return call(name_of(primitive), texts_of(operands));
  }
}

Expression stack_expression(Expressions elements) {
  anchor_type(elements);
  return {list("[", texts_of(elements), "]")};
}

bool is_reserved(std::string_view name) {
  constexpr std::string_view words =
      "def export struct import from let var for in while if else and or not true false none pullback return "
      "f32 f64 i32 i64 u8 bool inf nan where full arange reshape assert print save plot progress vjp jvp "
      "checkpoint stop_gradient complex c64 c128 _";
  if (mentions(Text(words), name)) return true;
  for (int code = static_cast<int>(Primitive::abs); code < static_cast<int>(Primitive::select); ++code) {
    const auto primitive = static_cast<Primitive>(code);
    if (name == name_of(primitive) && !binary_operator(primitive, false)) return true;
  }
  return false;
}

}  // namespace tdl::ir::printer
