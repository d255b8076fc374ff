#include "backend/lower/runs.h"

#include <algorithm>

#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/wrapping.h"

namespace tdl::schedule {
namespace {

using namespace ir;

const Size& opened(const Size& size) {
  const Atom* atom = lone_atom(size);
  return atom != nullptr && is_wrapped(*atom) ? atom->left : size;
}

/// The most that `size` rises from one value of `index` to the next, if that is plain.
std::optional<std::int64_t> greatest_step(const Size& size, const Value& index) {
  std::int64_t total = 0;
  for (Size::Term term : size.terms()) {
    const auto moving = std::ranges::find_if(term.factors, [&](const Size::Factor& atom) {
      return Size(Size::Term{1, {atom}}).depends_on(index);
    });
    if (moving == term.factors.end()) continue;
    const Size::Factor atom = std::move(*moving);
    term.factors.erase(moving);
    const Size scale(term);
    if (scale.depends_on(index)) return std::nullopt;
    if (atom->kind == Atom::Kind::floor_divide && !is_wrapped(*atom)) {
      // A quotient that rises only takes away.
      const bool falls = constant_step(opened(atom->left), index) == 1 && !atom->right.depends_on(index) &&
                         proves_non_negative(atom->right) && proves_non_negative(-scale);
      if (!falls) return std::nullopt;
      continue;
    }
    const auto left = atom->value ? 1 : greatest_step(atom->left, index);
    const auto right = greatest_step(atom->right, index);
    if (scale != 1 || !left || !right) return std::nullopt;
    total += std::max(*left, *right);
  }
  return total;
}

}  // namespace

bool runs_but_for_edges(const Size& position, const Value& index,
                        const std::function<bool(const Value&)>& varies) {
  return !position.coefficient_of(index) && greatest_step(position, index) == 1 &&
         all_values(position, [&](const Value& value) { return value == index || !varies(value); });
}

}  // namespace tdl::schedule
