#include "backend/optimise/products.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/optimise/index_sets.h"
#include "backend/optimise/rolled_dots.h"
#include "ir/analysis.h"
#include "ir/division.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr double least_reuse = 4;  // of a factor's element, for a register tile to gain from it
constexpr std::size_t most_factors = 12;
constexpr std::size_t most_terms = 8;

/// An expression that is still to be built, in terms of the old sum's values.
struct Factor {
  enum class Kind : std::uint8_t { value, product, sum };
  Kind kind = Kind::value;
  Value value;
  std::vector<Factor> parts;  // of a product; a sum has one
  Values summed;
  Values indices;  // that it depends on, sorted
  bool divides = false;
  bool is_chained = false;  // a partial derivative, which a zero in the rest of the product overrides
  bool is_operand = false;  // one of a contraction's two
  bool is_pinned = false;   // it may be read only where there is a term
};

using Factors = std::vector<Factor>;

struct Term {
  Factors factors;
  bool is_negated = false;
};

Factor product_of(Factors parts) {
  if (parts.size() == 1) return parts[0];
  Factor product{.kind = Factor::Kind::product};
  for (const Factor& part : parts) product.indices = united(product.indices, part.indices);
  product.parts = std::move(parts);
  return product;
}

Factor sum_of(Factor term, const Values& summed) {
  Factor sum{.kind = Factor::Kind::sum, .summed = summed, .indices = term.indices};
  std::erase_if(sum.indices, [&](const Value& index) { return std::ranges::count(summed, index) > 0; });
  sum.parts.push_back(std::move(term));
  return sum;
}

bool uses(const Factor& factor, const Value& index) { return std::ranges::count(factor.indices, index) > 0; }

/// Moves the factors that pass `test` out of `factors`.
Factors take_if(Factors& factors, const std::function<bool(const Factor&)>& test) {
  Factors taken;
  std::ranges::copy_if(factors, std::back_inserter(taken), test);
  std::erase_if(factors, test);
  return taken;
}

/// Merges the pair that makes the smallest tensor, until two are left.
Factors in_two_groups(Factors factors) {
  while (factors.size() > 2) {
    std::pair<std::size_t, std::size_t> best;
    double least = INFINITY;
    for (std::size_t a = 0; a < factors.size(); ++a) {
      for (std::size_t b = a + 1; b < factors.size(); ++b) {
        const double size = trips_only_in(united(factors[a].indices, factors[b].indices), {});
        if (size >= least) continue;
        least = size;
        best = {a, b};
      }
    }
    factors[best.first] = product_of({factors[best.first], factors[best.second]});
    factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(best.second));
  }
  return factors;
}

bool never_faults(const Op& op) {
  if (op->kind == Kind::primitive) return !may_divide_by_zero(*op);
  return op->kind == Kind::read && std::ranges::all_of(op->sizes, is_free_of_data) &&
         proves_inside(op->sizes, op->operands[0].type().shape);
}

/// Plans one product's sum.
class Ordering {
 public:
  /// With a guard there may be no terms at all, and then no factor may leave but one that a zero overrides.
  explicit Ordering(bool is_guarded) : is_guarded_(is_guarded) {}

  /// Whether some sum has two factors, each used for several results.
  bool found_contraction = false;

  Factor sum(Factors factors, Values summed) {
    const auto is_invariant = [&](const Factor& factor) {
      return (!is_guarded_ || factor.is_chained) && !factor.is_pinned &&
             std::ranges::none_of(summed, [&](const Value& index) { return uses(factor, index); });
    };
    if (std::ranges::all_of(factors, is_invariant)) return sum_of(product_of(factors), summed);
    Factors outside = take_if(factors, is_invariant);
    if (const Values first = is_guarded_ || std::ranges::any_of(factors, &Factor::is_pinned)
                                 ? Values{}
                                 : cheapest_part(factors, summed);
        !first.empty()) {
      Factors inner = take_if(factors, [&](const Factor& factor) { return uses(factor, first[0]); });
      factors.insert(factors.begin(), sum(std::move(inner), first));
      std::erase_if(summed, [&](const Value& index) { return std::ranges::count(first, index) > 0; });
      outside.insert(outside.begin(), sum(std::move(factors), std::move(summed)));
    } else {
      outside.insert(outside.begin(), sum_of(paired(std::move(factors)), summed));
    }
    return product_of(std::move(outside));
  }

 private:
  Factor paired(Factors factors) {
    if (std::ranges::any_of(factors, &Factor::is_chained)) return product_of(std::move(factors));
    Factors pair = in_two_groups(std::move(factors));
    const bool is_contraction = pair.size() == 2 &&
                                trips_only_in(pair[0].indices, pair[1].indices) >= least_reuse &&
                                trips_only_in(pair[1].indices, pair[0].indices) >= least_reuse;
    found_contraction = found_contraction || is_contraction;
    for (Factor& operand : pair) operand.is_operand = is_contraction;
    return product_of(pair);
  }

  /// The summed indices that are best summed first, over only the factors that use them; or none.
  static Values cheapest_part(const Factors& factors, const Values& summed) {
    const Values all = product_of(factors).indices;
    Values best;
    double least = trips_only_in(all, {}) / least_reuse * 1.01;
    for (const Value& index : summed) {
      Factors others = factors;
      const Factors users = take_if(others, [&](const Factor& factor) { return uses(factor, index); });
      Values part = summed;
      std::erase_if(part, [&](const Value& other) {
        return std::ranges::any_of(others, [&](const Factor& factor) { return uses(factor, other); });
      });
      // A partial derivative must meet the whole of its cotangent.
      if (users.empty() || others.empty() || part.size() == summed.size() ||
          std::ranges::any_of(users, &Factor::is_chained))
        continue;
      const double trips = trips_only_in(product_of(users).indices, {});
      // With nothing spared, it still sets apart a contraction that a partial derivative would hide.
      const bool frees_product = best.empty() && std::ranges::all_of(others, &Factor::is_chained);
      if (trips >= least && !frees_product) continue;
      least = std::min(least, trips);
      std::erase(part, index);
      best = joined({index}, part);
    }
    return best;
  }

  bool is_guarded_;
};

class Normaliser : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::vjp || op->kind == Kind::jvp) {
      bool& is_inside = op->kind == Kind::vjp ? in_vjp_ : in_jvp_;
      const bool was_inside = std::exchange(is_inside, true);
      Values results = clone(op);
      is_inside = was_inside;
      return results;
    }
    if (op->kind != Kind::reduce || op->reducer() != Reducer::sum || !is_float(op->types[0].element) ||
        !op->is_pure())
      return clone(op);
    const Op rolled = with_dot_rolled(*op);
    // The passes of a Jacobian will be one more index, so a nested sum must not be stored before then.
    Value sum = rolled ? reordered(rolled, in_jvp_ && contains(op->body(), Kind::reduce)) : Value();
    if (!sum) sum = reordered(op, false);
    return sum ? Values{sum} : clone(op);
  }

 private:
  /// Empty if that gains nothing.
  Value reordered(const Op& op, bool gains) {
    const Region& body = op->body();
    if (!holds_only_scalar_code(body)) return {};
    const Op guard = is_guarded_term(body, Reducer::sum) ? body.results[0].op() : nullptr;
    const Region scope = guard ? without_guard(body) : body;
    std::vector<Term> terms;
    collect_terms(scope, scope.results[0], false, terms);
    if (terms.size() > most_terms) return {};

    Sizes last_positions;
    for (const Size& extent : (*this)(extents_of(body))) last_positions.push_back(extent - 1);
    const bool is_entered = std::ranges::all_of(
        last_positions, [&](const Size& last) { return builder.proves_non_negative(last); });
    Factors planned;
    for (Term& term : terms) {
      if (term.factors.size() > most_factors) return {};
      for (Factor& factor : term.factors)
        factor.is_pinned =
            (guard || !is_entered) && !std::ranges::all_of(slice_for(scope, {factor.value}), never_faults);
      Ordering ordering(guard != nullptr);
      planned.push_back(ordering.sum(term.factors, body.parameters));
      gains = gains || ordering.found_contraction;
    }
    const bool is_plain = terms.size() == 1 && terms[0].factors.size() <= 2 && !terms[0].is_negated &&
                          is_primitive(scope.results[0], Primitive::multiply);
    if (!gains || is_plain) return {};

    const Value zero = constant(op->types[0].element, 0);
    const auto total = [&] {
      Value sum = zero;
      for (std::size_t k = 0; k < terms.size(); ++k) {
        sum = builder.apply(terms[k].is_negated ? Primitive::subtract : Primitive::add,
                            {sum, Emitter{*this, body, guard}.emit(planned[k])});
      }
      return sum;
    };
    const bool has_left =
        std::ranges::any_of(planned, [&](const Factor& sum) { return sum.summed != body.parameters; });
    if (is_entered || !has_left) return total();
    // What has left a sum of no terms must not make it NaN.
    return builder.apply(Primitive::select, {builder.all_non_negative(last_positions), total(), zero});
  }

  /// Builds factors from the old sum's `body`. Each sum gets its own copy of what its factors need.
  struct Emitter {
    Normaliser& pass;
    const Region& body;
    const Op& guard;

    Value emit(const Factor& factor) const {
      if (factor.kind == Factor::Kind::sum) return emit_sum(factor);
      if (factor.kind == Factor::Kind::product && factor.is_operand && pass.in_vjp_ && !guard)
        return emit_stored(factor);
      Value product;
      if (factor.kind == Factor::Kind::value) {
        for (const Op& op : slice_for(guard ? without_guard(body) : body, {factor.value})) pass.visit(op);
        return pass(factor.value);
      }
      Factors parts = factor.parts;
      std::ranges::stable_sort(parts, {}, [](const Factor& part) {
        return part.is_chained ? 2 : part.divides ? 1 : 0;
      });
      for (const Factor& part : parts) {
        const Value value = emit(part);
        const Primitive primitive = part.is_chained ? Primitive::chain
                                    : part.divides  ? Primitive::divide
                                                    : Primitive::multiply;
        product = pass.builder.apply(primitive, {product ? product : constant(value.element(), 1), value});
      }
      return product;
    }

    /// As a tensor, an operand has one cotangent for all its factors, and not a product for each.
    Value emit_stored(Factor operand) const {
      Values indices = body.parameters;
      std::erase_if(indices, [&](const Value& index) { return !uses(operand, index); });
      const Values position = pass(indices);
      Sizes shape;
      for (const Value& index : position) shape.push_back(maximum(extent_of(index), 0));
      operand.is_operand = false;
      const Value stored = pass.builder.tabulate(shape, [&](const Sizes& index) {
        for (std::size_t k = 0; k < index.size(); ++k) pass.bind(indices[k], index[k].value());
        return emit(operand);
      });
      pass.bind(indices, position);
      return pass.builder.read(stored, as_sizes(position));
    }

    Value emit_sum(const Factor& sum) const {
      Builder& builder = pass.builder;
      Values indices = body.parameters;
      std::erase_if(indices, [&](const Value& index) { return std::ranges::count(sum.summed, index) == 0; });
      builder.open(pass.renew(indices));
      const Factor term{.kind = Factor::Kind::product, .parts = sum.parts};
      if (!guard) return builder.reduce(Reducer::sum, builder.close({emit(term)}));
      for (const Op& op : slice_for(body, {guard->operands[0]})) pass.visit(op);
      const Value holds = pass(guard->operands[0]);
      builder.open_branch(holds, true);
      Region taken = builder.close({emit(term)});
      return builder.reduce(Reducer::sum,
                            builder.close(builder.if_else(holds, std::move(taken), guard->regions[1])));
    }
  };

  static bool is_product_like(Primitive primitive) {
    return primitive == Primitive::negate || primitive == Primitive::multiply ||
           primitive == Primitive::divide || primitive == Primitive::chain;
  }

  static bool is_local(const Region& scope, const Value& value) {
    return value.op()->kind == Kind::primitive && std::ranges::count(scope.operations, value.op()) > 0;
  }

  void collect_terms(const Region& scope, const Value& value, bool is_negated, std::vector<Term>& terms) {
    const bool subtracts = is_primitive(value, Primitive::subtract);
    if (terms.size() <= most_terms && is_local(scope, value) &&
        (subtracts || is_primitive(value, Primitive::add))) {
      collect_terms(scope, value.op()->operands[0], is_negated, terms);
      collect_terms(scope, value.op()->operands[1], is_negated != subtracts, terms);
      return;
    }
    collect_factors(scope, value, terms.emplace_back(Term{.is_negated = is_negated}));
  }

  void collect_factors(const Region& scope, const Value& value, Term& term) {
    const auto add = [&](const Value& factor) -> Factor& {
      return term.factors.emplace_back(Factor{.value = factor, .indices = index_sets_.of(factor)});
    };
    const Values& operands = value.op()->operands;
    const Primitive primitive = is_local(scope, value) && term.factors.size() <= most_factors
                                    ? value.op()->primitive()
                                    : Primitive::cast;
    // A partial derivative stays with its cotangent unless that holds a product too.
    const bool opens = primitive == Primitive::chain
                           ? is_local(scope, operands[0]) && is_product_like(operands[0].op()->primitive())
                           : is_product_like(primitive);
    if (!opens) {
      add(value);
      return;
    }
    collect_factors(scope, operands[0], term);
    if (primitive == Primitive::negate) term.is_negated = !term.is_negated;
    if (primitive == Primitive::multiply) collect_factors(scope, operands[1], term);
    if (primitive == Primitive::divide) add(operands[1]).divides = true;
    if (primitive == Primitive::chain) add(operands[1]).is_chained = true;
  }

  IndexSets index_sets_;
  bool in_vjp_ = false;
  bool in_jvp_ = false;
};

}  // namespace

Function normalise_products(const Function& function) {
  Builder builder;
  return Normaliser(builder).run(function);
}

}  // namespace tdl::schedule
