#pragma once
#include <algorithm>
#include <concepts>

#include "ir/operation.h"

namespace tdl::ir {

/// The size `scale * atom + rest`.
struct Isolated {
  Size scale;
  Size::Factor atom;
  Size rest;
};

/// Isolates the atom with the newest of the values that `counts`, of which there must be one. The range of no
/// other value can depend on that one, so this is the order in which to eliminate them.
Isolated isolate_innermost(const Size& size, const std::predicate<Value> auto& counts) {
  Isolated result{.rest = size.offset()};
  std::pair<std::uint64_t, std::size_t> best_rank;
  for (const Size::Term& term : size.terms()) {
    for (const Size::Factor& atom : term.factors) {
      std::pair<std::uint64_t, std::size_t> rank{0, atom->left.weight() + atom->right.weight()};
      const auto note = [&](const Value& value) {
        if (counts(value)) rank.first = std::max(rank.first, value.op()->id + 1);
      };
      if (atom->value) note(atom->value);
      atom->left.for_each_value(note);
      atom->right.for_each_value(note);
      if (result.atom && rank <= best_rank) continue;
      result.atom = atom;
      best_rank = rank;
    }
  }
  for (Size::Term term : size.terms()) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const Size::Factor& factor) { return compare(*factor, *result.atom) == 0; });
    Size& part = found == term.factors.end() ? result.rest : result.scale;
    if (found != term.factors.end()) term.factors.erase(found);
    part = part + Size(std::move(term));
  }
  return result;
}

}  // namespace tdl::ir
