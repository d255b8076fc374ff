#include "backend/optimise/early_sums.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr double least_terms = 8;

bool is_sum(const Operation& op) {
  return op.kind == Kind::reduce && op.reducer() == Reducer::sum && is_float(op.types[0].element);
}

/// A sum over some axes of a stored product, all of which belong to one of its factors.
struct Match {
  Op read;
  Op inner;          // the product's own sum
  std::size_t side;  // of that factor
};

class Summer : public Rewriter {
 public:
  Summer(Builder& target, const Region& body) : Rewriter(target) {
    const auto count = [&](const Values& values) {
      for (const Value& value : values) uses_[value] += 1;
    };
    count(body.results);
    walk(body, [&](const Op& op) {
      count(op->operands);
      for (const Region& region : op->regions) count(region.results);
    });
  }

  std::optional<Match> match(const Operation& sum) {
    if (!is_sum(sum) || estimate(extents_of(sum.body())) < least_terms) return std::nullopt;
    const Value& term = sum.body().results[0];
    const bool negates = is_primitive(term, Primitive::negate);
    const Op read = (negates ? term.op()->operands[0] : term).op();
    if (read->kind != Kind::read || sum.weight != (negates ? 3 : 2) || sum.body().operations[0] != read ||
        uses_[read->operands[0]] != 1)
      return std::nullopt;
    const Operation& map = *read->operands[0].op();
    if (map.kind != Kind::map || map.weight != 5 || map.body().operations.size() != 1 ||
        map.body().parameters.size() != read->sizes.size())
      return std::nullopt;
    const Op& inner = map.body().operations[0];
    const Value& product = inner->regions.empty() ? term : inner->body().results[0];
    if (!is_sum(*inner) || map.body().results != Values{Value(inner)} || !is_product(product) ||
        !is_known_outside(extents_of(inner->body()), map))
      return std::nullopt;
    const auto is_whole_axis = [&](const Size& size) {
      return size.variable() && is_index(*size.variable());
    };
    const auto is_read = [&](const Value& factor) {
      return factor.op()->kind == Kind::read && std::ranges::count(inner->body().operations, factor.op()) > 0;
    };
    if (!std::ranges::all_of(read->sizes, is_whole_axis) ||
        !std::ranges::all_of(product.op()->operands, is_read))
      return std::nullopt;
    Values summed;
    for (std::size_t axis = 0; axis < read->sizes.size(); ++axis) {
      if (std::ranges::count(sum.body().parameters, *read->sizes[axis].variable()) > 0)
        summed.push_back(map.body().parameters[axis]);
    }
    const Dependents of_summed(map.body(), summed);
    const Values& factors = product.op()->operands;
    const std::size_t side = of_summed.include(factors[0]) ? 0 : 1;
    if (of_summed.include(factors[1 - side]) || (side == 1 && overrides_nan(*product.op())))
      return std::nullopt;
    return Match{read, inner, side};
  }

  Values rewrite(const Op& op) override {
    const auto found = op->kind == Kind::map && op->body().operations.size() == 1 &&
                               op->body().results == Values{Value(op->body().operations[0])}
                           ? match(*op->body().operations[0])
                           : std::nullopt;
    if (!found || builder.reads_consumed(*(*this)(found->read->operands[0]).op())) return clone(op);
    const Region& outer = op->body().operations[0]->body();
    const Region& inner = found->inner->body();
    const Values& axes = found->read->operands[0].op()->body().parameters;
    const auto factor = [&](std::size_t side) {
      const Value& wanted = inner.results[0].op()->operands[side];
      for (std::size_t axis = 0; axis < axes.size(); ++axis)
        bind(axes[axis], (*this)(found->read->sizes[axis]).value());
      for (const Op& needed : slice_for(inner, {wanted})) visit(needed);
      return (*this)(wanted);
    };
    // The summed operand has the map's indices that it depends on, and the product's own.
    const Value& early = inner.results[0].op()->operands[found->side];
    Values kept = op->body().parameters;
    std::erase_if(kept, [&](const Value& index) {
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (found->read->sizes[axis].variable() == index && early.op()->uses(axes[axis])) return false;
      }
      return true;
    });
    kept = joined(kept, inner.parameters);
    Values indices;
    for (const Value& index : kept)
      bind(index, indices.emplace_back(make_index(maximum((*this)(extent_of(index)), 0))));
    builder.open(indices);
    builder.open(renew(outer.parameters));
    const Value term = factor(found->side);
    const Value total = builder.reduce(Reducer::sum, builder.close({term}));
    const Value totals = builder.map(builder.close(
        {outer.results[0].op() == found->read ? total : builder.apply(Primitive::negate, {total})}))[0];

    builder.open(renew(op->body().parameters));
    builder.open(renew(inner.parameters));
    // A sum of no terms stays 0 against any factor.
    const Value product = builder.apply(
        Primitive::chain, {builder.read(totals, as_sizes((*this)(kept))), factor(1 - found->side)});
    const Value sum = builder.reduce(Reducer::sum, builder.close({product}));
    return builder.map(builder.close({sum}));
  }

 private:
  std::unordered_map<Value, int> uses_;
};

}  // namespace

Function sum_before_products(const Function& function) {
  Builder builder;
  Summer summer(builder, function.body);
  bool has_any = false;
  walk(function.body, [&](const Op& op) { has_any = has_any || summer.match(*op); });
  return has_any ? summer.run(function) : function;
}

}  // namespace tdl::schedule
