#include "backend/schedule/lower/extent.h"

#include <algorithm>

namespace tdl::schedule {
namespace {

/// `a % b` is `a - b * (a // b)`, which is right even if `a` wrapped, as a hash does.
bool is_of_remainder(const Size::Term& term) {
  return term.coefficient < 0 &&
         std::ranges::any_of(
             term.factors,
             [](const Size::Factor& atom) { return atom->kind == ir::Atom::Kind::floor_divide; });
}

}  // namespace

Id evaluate_extent(Frame& frame, const Size& size) {
  const Id wrapped = frame.evaluate(size);
  const std::vector<Size::Term>& terms = size.terms();
  const bool is_one_atom = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  if (terms.empty() || is_one_atom || std::ranges::any_of(terms, is_of_remainder)) return wrapped;

  loops::Builder& code = frame.code;
  const auto as_float = [&](Id integer) { return code.cast(integer, ElementType::f64); };
  Id estimate = as_float(code.integer(size.offset()));
  for (const Size::Term& term : terms) {
    Id product = as_float(code.integer(term.coefficient));
    for (const Size::Factor& atom : term.factors)
      product = code.apply(ir::Primitive::multiply,
                           {product, as_float(frame.evaluate(Size(Size::Term{1, {atom}})))});
    estimate = code.apply(ir::Primitive::add, {estimate, product});
  }
  const Id too_large = code.integer(std::int64_t{1} << 62);
  return code.apply(ir::Primitive::select,
                    {code.apply(ir::Primitive::less, {as_float(too_large), estimate}), too_large, wrapped});
}

}  // namespace tdl::schedule
