#include "backend/optimise/epilogues.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr double least_length = 16;  // of a loop that is to fill vectors

/// Whether lanes along `index` would gather what `sum` reads, while its own would not.
bool keeps_lanes_inside(const Operation& sum, const Dependents& of_index) {
  const Region& term = sum.body();
  const auto is_a_row = [&](const Op& read) {
    return read->kind == Kind::read && of_index.include(*read) && !of_index.include(read->sizes.back()) &&
           constant_step(read->sizes.back(), term.parameters.back()) == 1;
  };
  return estimate(extent_of(term.parameters.back())) >= least_length &&
         std::ranges::any_of(term.operations, is_a_row);
}

class Parter : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (const auto stored = stored_.find(op.get()); stored != stored_.end())
      return {builder.read(stored->second, as_sizes((*this)(indices_)))};
    if (!may_store_each_trip(*op)) return clone(op);
    indices_ = indices_of(op->body());
    store_in(*op, nullptr);
    for (const Op& guard : op->body().operations) {
      if (guard->kind == Kind::if_else) store_in(*op, guard);
    }
    Values results = clone(op);
    stored_.clear();
    return results;
  }

 private:
  /// Only if a tensor of that shape exists already, so that memory keeps its order.
  bool may_store_each_trip(const Operation& nest) const {
    if (!stored_.empty() || !is_nest(nest) || nest.kind == Kind::reduce || nest.has_check ||
        !holds_only_scalar_code(nest.body()))
      return false;
    const Sizes extents = extents_of(nest.body());
    const auto has_that_shape = [&](const Value& tensor) { return tensor.type().shape == extents; };
    return estimate(extents.back()) >= least_length &&
           (nest.kind == Kind::map || std::ranges::any_of(nest.free_values, has_that_shape));
  }

  /// Looks in the nest's body, or in the first branch of `guard` there.
  void store_in(const Operation& nest, const Op& guard) {
    const Region& region = guard ? guard->regions[0] : nest.body();
    const Dependents of_last(nest.body(), {indices_.back()});
    for (const Op& sum : region.operations) {
      if (sum->kind != Kind::reduce || !keeps_lanes_inside(*sum, of_last)) continue;
      const Dependents of_sum(region, {Value(sum)});
      std::vector<Op> slow;
      std::ranges::copy_if(region.operations, std::back_inserter(slow), [&](const Op& op) {
        return op->kind == Kind::primitive && is_transcendental(op->primitive()) && of_sum.include(*op);
      });
      if (slow.empty()) continue;
      store(nest, guard, sum);
      // An accumulation's lanes go to its additions, so there each slow step needs a nest of its own.
      for (const Op& op : nest.kind == Kind::accumulate ? slow : std::vector<Op>{}) store(nest, guard, op);
    }
  }

  void store(const Operation& nest, const Op& guard, const Op& op) {
    const Value value(op);
    const Region inner{.operations = guard ? slice_for(guard->regions[0], {value}) : std::vector<Op>{},
                       .results = {value}};
    const std::vector<Op> outer =
        slice_for(nest.body(), joined(free_values(inner), guard ? guard->operands : Values{}));
    if (!std::ranges::all_of(joined(outer, inner.operations), &Operation::is_pure)) return;
    builder.location = op->location;
    builder.open(renew(indices_));
    for (const Op& needed : outer) visit(needed);
    Values element;
    if (guard) {
      const Value holds = (*this)(guard->operands[0]);
      builder.open_branch(holds, true);
      Region taken = builder.close(inline_region(inner, {}));
      element = builder.if_else(holds, std::move(taken), {.results = {constant(value.element(), 0)}});
    } else {
      element = {(*this)(value)};
    }
    stored_.emplace(op.get(), builder.map(builder.close(element))[0]);
  }

  Values indices_;  // of the nest in hand
  std::unordered_map<const Operation*, Value> stored_;
};

}  // namespace

Function part_epilogues(const Function& function) {
  Builder builder;
  return Parter(builder).run(function);
}

}  // namespace tdl::schedule
