#include "backend/lower/extent.h"

#include <algorithm>

#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using ir::Primitive;

Size alone(const Size::Factor& atom) { return Size(Size::Term{1, {atom}}); }

bool may_wrap(const Size::Factor& atom);

bool may_wrap(const Size& size) {
  if (size.constant()) return false;
  const Size::Factor& first = size.terms()[0].factors[0];
  return size != alone(first) || may_wrap(first);
}

/// One that holds an index is part of a tile, which is no larger than the tensor that was cut.
bool may_wrap(const Size::Factor& atom) {
  return !atom->value && !any_value(alone(atom), ir::is_index) &&
         (may_wrap(atom->left) || may_wrap(atom->right));
}

/// How many times `size` holds the remainder that goes with `quotient`, if it holds the quotient no other
/// way.
std::optional<Size> remainders_in(const Size& size, const Size::Factor& quotient) {
  if (quotient->kind != ir::Atom::Kind::floor_divide) return std::nullopt;
  Size scale;
  for (const Size::Term& term : size.terms())
    scale = scale - divide_exactly(Size(term), alone(quotient)).value_or(0);
  if (scale.constant().value_or(1) < 0) return std::nullopt;
  return scale == quotient->right ? std::optional(Size(1)) : divide_exactly(scale, quotient->right);
}

/// The size as an f64, which does not wrap. A remainder is right even if its dividend wrapped, as a hash
/// does.
Id approximate(Frame& frame, const Size& size) {
  loops::Builder& code = frame.code;
  const auto exactly = [&](const Size& part) { return code.cast(frame.evaluate(part), ElementType::f64); };
  const auto of_atom = [&](const Size::Factor& atom) {
    if (!may_wrap(atom)) return exactly(alone(atom));
    const Primitive primitive = atom->kind == ir::Atom::Kind::floor_divide ? Primitive::divide
                                : atom->kind == ir::Atom::Kind::minimum    ? Primitive::minimum
                                                                           : Primitive::maximum;
    return code.apply(primitive, {approximate(frame, atom->left), approximate(frame, atom->right)});
  };
  for (const Size::Term& term : size.terms()) {
    for (const Size::Factor& atom : term.factors) {
      const std::optional<Size> times = term.coefficient < 0 ? remainders_in(size, atom) : std::nullopt;
      if (!times) continue;
      const Size remainder = atom->left - atom->right * alone(atom);
      return code.multiply_add(approximate(frame, *times), exactly(remainder),
                               approximate(frame, size - *times * remainder));
    }
  }
  Id sum = exactly(size.offset());
  for (const Size::Term& term : size.terms()) {
    Id product = exactly(term.coefficient);
    for (const Size::Factor& atom : term.factors)
      product = code.apply(Primitive::multiply, {product, of_atom(atom)});
    sum = code.apply(Primitive::add, {sum, product});
  }
  return sum;
}

}  // namespace

Id evaluate_extent(Frame& frame, const Size& size) {
  const Id wrapped = frame.evaluate(size);
  if (!may_wrap(size)) return wrapped;
  loops::Builder& code = frame.code;
  const Id too_large = code.integer(std::int64_t{1} << 62);
  const Id overflows =
      code.apply(Primitive::less, {code.cast(too_large, ElementType::f64), approximate(frame, size)});
  return code.apply(Primitive::select, {overflows, too_large, wrapped});
}

}  // namespace tdl::schedule
