#include "ir/upper_bound.h"

#include "ir/innermost.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

/// Lets no terms cancel, so it can be far too large.
std::optional<Size> greatest_magnitude(const Size& size, const IsKnown& is_known) {
  const auto magnitude_of = [&](const Atom& atom) -> std::optional<Size> {
    if (atom.value && is_known(atom.value)) return maximum(Size(atom.value), -Size(atom.value));
    if (atom.value)
      return is_index(atom.value) ? greatest_magnitude(extent_of(atom.value), is_known) : std::nullopt;
    if (is_wrapped(atom) && is_free_of_data(atom.left)) return Size(std::int64_t{1} << 56);
    const auto left = greatest_magnitude(atom.left, is_known);
    const auto right = greatest_magnitude(atom.right, is_known);
    if (!left || !right) return std::nullopt;
    return atom.kind == Atom::Kind::floor_divide ? *left : maximum(*left, *right);
  };
  Size sum = std::abs(size.offset());
  for (const Size::Term& term : size.terms()) {
    Size product = std::abs(term.coefficient);
    for (const Size::Factor& atom : term.factors) {
      const auto magnitude = magnitude_of(*atom);
      if (!magnitude) return std::nullopt;
      product = product * *magnitude;
    }
    sum = sum + product;
  }
  return sum;
}

/// Replaces the unknown atoms, innermost first, by the ends of their ranges. Terms then cancel, so an index
/// that was split into tiles gets the extent that it had before.
class Eliminator {
 public:
  explicit Eliminator(const IsKnown& is_known) : is_known_(is_known) {}

  std::optional<Size> highest(const Size& size) {
    if (all_values(size, is_known_)) return size;
    if (--steps_left_ < 0) return std::nullopt;
    const auto [scale, atom, rest] = isolate_innermost(size, std::not_fn(is_known_));
    const bool rising = proves_non_negative(scale);
    if (!rising && !proves_non_negative(-scale)) return std::nullopt;
    if (atom->value) return highest(rising ? scale * (extent_of(atom->value) - 1) + rest : rest);
    if (is_wrapped(*atom)) return std::nullopt;
    if (atom->kind == Atom::Kind::floor_divide) return with_quotient(scale, *atom, rest, rising);

    const std::optional<Size> left = highest(scale * atom->left + rest);
    const std::optional<Size> right = highest(scale * atom->right + rest);
    const bool takes_both = (atom->kind == Atom::Kind::maximum) == rising;
    if (left && right) return takes_both ? maximum(*left, *right) : minimum(*left, *right);
    if (takes_both) return std::nullopt;
    return left ? left : right;
  }

 private:
  std::optional<Size> with_quotient(const Size& scale, const Atom& quotient, const Size& rest, bool rising) {
    const Size& divisor = quotient.right;
    if (!proves_non_negative(divisor)) return std::nullopt;
    if (const auto reduced = divide_exactly(scale, divisor))
      return highest(*reduced * (rising ? quotient.left : quotient.left - divisor + 1) + rest);
    const Size sign = rising ? 1 : -1;
    const std::optional<Size> end = highest(sign * quotient.left);
    if (!end || !all_values(divisor, is_known_)) return std::nullopt;
    return highest(scale * floor_divide(sign * *end, divisor) + rest);
  }

  const IsKnown& is_known_;
  int steps_left_ = 200;
};

}  // namespace

std::optional<Size> upper_bound(const Size& size, const IsKnown& is_known) {
  std::optional<Size> rough = greatest_magnitude(size, is_known);
  const std::optional<Size> close = rough ? Eliminator(is_known).highest(size) : std::nullopt;
  if (!close) return rough;
  return proves_non_negative(*close) ? *close : maximum(*close, 0);
}

std::optional<Size> most_trips_inside(const Size& extent, const Operation& nest) {
  if (!is_free_of_data(extent) || !any_value(extent, is_size_variable)) return std::nullopt;
  return upper_bound(extent, [&](const Value& value) { return nest.uses(value); });
}

}  // namespace tdl::ir
