#include "ir/transforms/widen.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/upper_bound.h"

namespace tdl::ir {
namespace {

/// Fewer equal f32 terms than this drift by under 3e-5.
constexpr double least_depth = 2048;
/// The additions for each element that hide the cost of a wider tensor and two more passes over it.
constexpr double additions_to_pay = 256;
/// A tensor of up to 64 kB stays in cache when it is wider, and so needs few.
constexpr double most_in_cache = 1 << 14;
constexpr double additions_to_pay_in_cache = 4;
/// A sum this deep may drift by 1%, which is worth any cost that does not outweigh the additions themselves.
constexpr double great_depth = 1 << 19;
/// The most operations that are worth compiling twice. For more, the sizes are guessed.
constexpr std::size_t most_duplicated = 400;

Value number(double value) { return constant(ElementType::f64, value); }

/// Counts are floats, since they only weigh a choice and may pass any integer.
struct Counts {
  Value additions = number(0);
  Value depth = number(0);  // the most that may meet at one element
  bool is_depth_guessed = false;
};

/// Whether no two values of `index` give the same `position`: it is alone there, or all are digits of one
/// number, as in `length * run + t`.
bool tells_apart(const Size& position, const Value& index, Values indices, const Operation& nest) {
  std::erase_if(indices, [&](const Value& other) { return !position.depends_on(other); });
  if (!is_known_outside(position, nest, indices) || std::ranges::count(indices, index) == 0) return false;
  if (indices.size() == 1) return constant_step(position, index) != 0;
  const std::int64_t sign = constant_step(position, indices.back());
  const auto step = position.coefficient_of(indices[0]);
  return indices.size() == 2 && std::abs(sign) == 1 && step &&
         proves_non_negative(*step * sign - extent_of(indices[1]));
}

class Widener : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::add_to && wide_.contains(op->operands[0])) {
      builder.add_to((*this)(op->operands[0]), (*this)(op->sizes),
                     builder.cast((*this)(op->operands[1]), ElementType::f64));
      return {};
    }
    const bool was_repeated = std::exchange(is_repeated_, is_repeated_ || is_nest(*op) || is_loop(*op));
    Values results = op->kind == Kind::accumulate ? rewrite_accumulate(op, was_repeated) : clone(op);
    is_repeated_ = was_repeated;
    return results;
  }

 private:
  Values rewrite_accumulate(const Op& op, bool is_repeated) {
    Values chosen;
    Value any_is_long = boolean(false);
    for (const Value& accumulator : accumulators_of(*op)) {
      if (accumulator.element() != ElementType::f32) continue;
      const Value condition = is_long(*op, accumulator, is_repeated);
      if (is_constant(condition, 0)) continue;
      chosen.push_back(accumulator);
      any_is_long = builder.apply(Primitive::bit_or, {any_is_long, condition});
    }
    if (chosen.empty()) return clone(op);
    if (any_is_long.constant()) return widened(*op, chosen);
    const Value& first = op->operands[0];
    if (op->operands.size() == 1 && !first.is_scalar() && first.op()->kind == Kind::parameter)
      return widened_in_place(*op, any_is_long);
    builder.open();
    Region wide = builder.close(widened(*op, chosen));
    builder.open();
    Region narrow = builder.close(clone(op));
    return builder.if_else(any_is_long, std::move(wide), std::move(narrow));
  }

  static std::span<const Value> accumulators_of(const Operation& accumulate) {
    return std::span(accumulate.body().parameters).last(accumulate.operands.size());
  }

  static bool is_guessed(const Size& size, const Operation& nest) {
    return !size.constant() && (nest.weight > most_duplicated || !is_known_outside(size, nest));
  }

  Value count_of(const Size& size, const Operation& nest) {
    if (!is_guessed(size, nest)) return builder.cast((*this)(size).value(), ElementType::f64);
    // The side of a triangle says more than a guess at each size does.
    const auto most = nest.weight <= most_duplicated ? most_trips_inside(size, nest) : std::nullopt;
    return most ? builder.cast((*this)(*most).value(), ElementType::f64) : number(estimate(size));
  }

  /// Adds to `counts` what `region` does to `accumulator`, inside loops over `outer`.
  void count(const Operation& nest, const Region& region, const Value& accumulator, const Values& outer,
             Counts& counts) {
    const Values indices = joined(outer, indices_of(region));
    for (const Op& op : region.operations) {
      if (!op->uses(accumulator)) continue;
      counts.is_depth_guessed |= op->kind == Kind::while_loop;
      for (const Region& inner : op->regions) count(nest, inner, accumulator, indices, counts);
      if (op->kind != Kind::add_to) continue;
      Value additions = number(1);
      Value depth = number(1);
      for (const Value& index : indices) {
        const Value extent = count_of(extent_of(index), nest);
        additions = builder.apply(Primitive::multiply, {additions, extent});
        const auto tells_trips_apart = [&](const Size& position) {
          return tells_apart(position, index, indices, nest);
        };
        if (std::ranges::any_of(op->sizes, tells_trips_apart)) continue;
        depth = builder.apply(Primitive::multiply, {depth, extent});
        counts.is_depth_guessed |= is_guessed(extent_of(index), nest);
      }
      counts.additions = builder.apply(Primitive::add, {counts.additions, additions});
      counts.depth = builder.apply(Primitive::add, {counts.depth, depth});
    }
  }

  Value is_long(const Operation& nest, const Value& accumulator, bool is_repeated) {
    Counts counts;
    count(nest, nest.body(), accumulator, {}, counts);
    const Value elements = count_of(product(accumulator.type().shape), nest);
    const auto at_least = [&](const Value& value, const Value& least) {
      return builder.apply(Primitive::less_equal, {least, value});
    };
    const Value is_in_cache = at_least(number(most_in_cache), elements);
    Value needed = builder.apply(Primitive::select,
                                 {is_in_cache, number(additions_to_pay_in_cache), number(additions_to_pay)});
    needed =
        builder.apply(Primitive::select, {at_least(counts.depth, number(great_depth)), number(1), needed});
    const Value pays =
        builder.apply(Primitive::bit_and,
                      {at_least(counts.depth, number(least_depth)),
                       at_least(counts.additions, builder.apply(Primitive::multiply, {elements, needed}))});
    // Widening a small tensor once costs next to nothing, should the guess be too low.
    return counts.is_depth_guessed && !is_repeated ? builder.apply(Primitive::bit_or, {pays, is_in_cache})
                                                   : pays;
  }

  Values widened(const Operation& nest, const Values& chosen) {
    const Values narrow = (*this)(nest.operands);
    Values initial = narrow;
    Values parameters = renew(nest.body().parameters);
    const std::size_t first = parameters.size() - initial.size();
    for (std::size_t k = 0; k < initial.size(); ++k) {
      if (std::ranges::count(chosen, accumulators_of(nest)[k]) == 0) continue;
      initial[k] = builder.zeros({ElementType::f64, narrow[k].type().shape});
      parameters[first + k] = make_accumulator(initial[k].type(), parameters[first + k].name());
    }
    wide_.insert(chosen.begin(), chosen.end());
    builder.consume(initial);
    builder.open(parameters);
    Values totals = builder.accumulate(initial, builder.close(inline_region(nest.body(), parameters)));
    for (const Value& accumulator : chosen) wide_.erase(accumulator);
    for (std::size_t k = 0; k < totals.size(); ++k) {
      if (initial[k] == narrow[k]) continue;
      totals[k] = builder.tabulate(narrow[k].type().shape, [&](const Sizes& index) {
        const Value start = builder.cast(builder.read(narrow[k], index), ElementType::f64);
        return builder.cast(builder.apply(Primitive::add, {start, builder.read(totals[k], index)}),
                            ElementType::f32);
      });
    }
    return totals;
  }

  /// Both branches add to the one tensor, which may then stay where the caller has it.
  Values widened_in_place(const Operation& nest, const Value& is_long) {
    const Values initial = (*this)(nest.operands);
    const Value old = accumulators_of(nest)[0];
    const Value total = make_accumulator(initial[0].type(), old.name());
    const auto add_terms = [&](const Values& start, const Value& accumulator) {
      const Values indices = renew(indices_of(nest.body()));
      builder.consume(start);
      builder.open(start.empty() ? indices : joined(indices, {accumulator}));
      return builder.accumulate(start,
                                builder.close(inline_region(nest.body(), joined(indices, {accumulator}))));
    };
    builder.consume(initial);
    builder.open({total});

    builder.open();
    const Value zeros = builder.zeros({ElementType::f64, initial[0].type().shape});
    wide_.insert(old);
    const Value sums = add_terms({zeros}, make_accumulator(zeros.type()))[0];
    wide_.erase(old);
    const Values element = make_indices(sums.type().shape);
    builder.open(element);
    builder.add_to(total, as_sizes(element),
                   builder.cast(builder.read(sums, as_sizes(element)), ElementType::f32));
    builder.accumulate({}, builder.close());
    Region wide = builder.close();

    builder.open();
    add_terms({}, total);
    builder.if_else(is_long, std::move(wide), builder.close());
    return builder.accumulate(initial, builder.close());
  }

  std::unordered_set<Value> wide_;  // the old accumulators that now hold f64
  bool is_repeated_ = false;
};

}  // namespace

Function widen_long_sums(const Function& function) {
  Builder builder;
  return Widener(builder).run(function);
}

}  // namespace tdl::ir
