#include "ir/transforms/scalarise.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/rewriter.h"

namespace tdl::ir {
namespace {

constexpr std::int64_t most_elements = 16;
constexpr double most_coordinates = 4;
constexpr double most_unrolled_work = 20'000;

/// A row that fills vectors is better left to them.
bool is_small(const Sizes& shape) {
  if (shape.empty() || !is_constant(shape) || estimate(shape) > most_elements) return false;
  const std::int64_t row = shape.back().offset();
  return std::ranges::all_of(shape, [](const Size& size) { return size.offset() > 0; }) &&
         (row < 8 || row % 4 != 0);
}

bool is_small(const Value& value) { return is_small(value.type().shape); }

std::vector<Sizes> positions_in(const Sizes& shape) {
  std::vector<Sizes> positions(1);
  for (const Size& size : shape) {
    std::vector<Sizes> longer;
    for (const Sizes& prefix : positions) {
      for (std::int64_t k = 0; k < size.offset(); ++k) longer.emplace_back(prefix).emplace_back(k);
    }
    positions = std::move(longer);
  }
  return positions;
}

bool has_only_short_loops(const Operation& operation) {
  return operation.kind != Kind::while_loop &&
         std::ranges::all_of(operation.regions, [](const Region& region) {
           const Sizes extents = extents_of(region);
           return (extents.empty() || is_small(extents)) &&
                  std::ranges::all_of(region.operations,
                                      [](const Op& op) { return has_only_short_loops(*op); });
         });
}

/// Such as `sum((x[i, d] - x[j, d]) ** 2 for d in 0..3)`, which is then the same as `sum((x[i] - x[j]) **
/// 2)`.
bool runs_over_coordinates(const Operation& reduction) {
  const Region& body = reduction.body();
  const auto picks_coordinate = [&](const Op& op) {
    if (op->kind != Kind::read) return op->kind == Kind::primitive;
    return !op->uses(body.parameters[0]) ||
           (op->sizes.back().variable() == body.parameters[0] &&
            op->operands[0].type().shape.back() == extent_of(body.parameters[0]));
  };
  const auto is_own_read = [&](const Op& op) {
    return op->kind == Kind::read && op->uses(body.parameters[0]);
  };
  const auto is_read = [](const Value& factor) { return factor.op()->kind == Kind::read; };
  const bool is_plain_product =
      is_product(body.results[0]) && std::ranges::all_of(body.results[0].op()->operands, is_read);
  return body.parameters.size() == 1 && !is_plain_product &&
         std::ranges::count_if(body.operations, is_own_read) > 1 &&
         std::ranges::all_of(body.operations, picks_coordinate);
}

class Scalariser : public Rewriter {
 public:
  Scalariser(Builder& target, bool keeps_fusable) : Rewriter(target), keeps_fusable_(keeps_fusable) {}

  Values rewrite(const Op& op) override {
    const bool is_nest = op->kind == Kind::map || op->kind == Kind::reduce || op->kind == Kind::accumulate;
    if (!is_nest || !keeps_fusable_) return unroll(op);
    const auto is_from_map = [&](const Value& value) { return (*this)(value).op()->kind == Kind::map; };
    keeps_fusable_ = false;
    Values results = std::ranges::any_of(op->free_values, is_from_map) ? clone(op) : unroll(op);
    keeps_fusable_ = true;
    return results;
  }

 private:
  Values unroll(const Op& op) {
    switch (op->kind) {
      case Kind::map: return is_unrollable(*op) ? unroll_map(*op) : clone(op);
      case Kind::reduce:
        return is_unrollable(*op) && pays_to_unroll(*op) ? Values{unroll_reduce(*op)} : clone(op);
      case Kind::update:
        return is_small(Value(op)) && is_constant((*this)(op->sizes)) ? fold_update(op) : clone(op);
      case Kind::reshape:
      case Kind::stop_gradient: {
        const Value source = (*this)(op->operands[0]);
        const Sizes shape = (*this)(op->types[0].shape);
        // A reshape to another count stands behind a check that fails.
        if (source.op()->kind != Kind::stack || !is_small(source) || !is_small(shape) ||
            product(shape) != product(source.type().shape))
          return clone(op);
        Values elements = explode({source});
        for (Value& element : elements)
          element = op->kind == Kind::reshape ? element : builder.wrap(op->kind, element);
        return {nest(elements, shape)};
      }
      case Kind::vjp:
      case Kind::jvp:
      case Kind::for_loop:
      case Kind::while_loop:
      case Kind::if_else: return pass_elements(*op);
      default: return clone(op);
    }
  }

  static bool is_unrollable(const Operation& nest) {
    return has_only_short_loops(nest) && estimate_work(nest) <= most_unrolled_work &&
           std::ranges::all_of(nest.types, [](const Type& type) {
             return is_constant(type.shape) && estimate(type.shape) <= 4 * most_elements;
           });
  }

  bool pays_to_unroll(const Operation& reduction) const {
    const bool is_short = estimate(extents_of(reduction.body())) <= most_coordinates;
    if (is_short && (is_in_unrolled_map_ || runs_over_coordinates(reduction))) return true;
    return std::ranges::any_of(reduction.free_values,
                               [&](const Value& value) { return (*this)(value).op()->kind == Kind::stack; });
  }

  Values trip(const Region& body, const Sizes& position) {
    Values arguments;
    for (const Size& size : position) arguments.push_back(size.value());
    return inline_region(body, arguments);
  }

  Values unroll_map(const Operation& map) {
    const Sizes extents = extents_of(map.body());
    std::vector<Values> elements(map.types.size());
    const bool was_in_map = std::exchange(is_in_unrolled_map_, true);
    for (const Sizes& position : positions_in(extents)) {
      const Values yielded = trip(map.body(), position);
      for (std::size_t k = 0; k < yielded.size(); ++k) elements[k].push_back(yielded[k]);
    }
    is_in_unrolled_map_ = was_in_map;
    Values results;
    for (const Values& each : elements) results.push_back(nest(each, extents));
    return results;
  }

  Value unroll_reduce(const Operation& reduction) {
    Values terms;
    for (const Sizes& position : positions_in(extents_of(reduction.body())))
      terms.push_back(trip(reduction.body(), position)[0]);
    const Reducer reducer = reduction.reducer();
    const bool may_tie =
        (reducer == Reducer::maximum || reducer == Reducer::minimum) && is_float(terms[0].element());
    if (may_tie && derivative_depth_ > 0) {
      // A chain of binary maxima would share a tie unequally, so that waits until derivatives are gone.
      const Value all = builder.stack(terms);
      return builder.reduce(reducer, all.type().shape,
                            [&](const Sizes& index) { return builder.read(all, index); });
    }
    Value total = terms[0];
    for (const Value& term : std::span(terms).subspan(1))
      total = builder.apply(combiner(reducer), {total, term});
    return total;
  }

  Values fold_update(const Op& update) {
    const Sizes& shape = update->types[0].shape;
    const Value replacement = (*this)(update->operands[1]);
    if (!is_constant(replacement.type().shape)) return clone(update);
    Values elements = explode({(*this)(update->operands[0])});
    for (const Sizes& from : positions_in(replacement.type().shape)) {
      Sizes to;
      auto next = from.begin();
      for (const auto& [start, step] : slices(*update))
        to.push_back((*this)(step ? start + *step * *next++ : start));
      const auto position = static_cast<std::size_t>(flatten(to, shape).offset());
      if (position >= elements.size()) return clone(update);  // behind a check that fails
      elements[position] = builder.read(replacement, from);
    }
    return {nest(elements, shape)};
  }

  Value nest(std::span<const Value> elements, std::span<const Size> shape) {
    if (shape.empty()) return elements[0];
    const std::size_t part = elements.size() / static_cast<std::size_t>(shape[0].offset());
    Values parts;
    for (std::size_t start = 0; start < elements.size(); start += part)
      parts.push_back(nest(elements.subspan(start, part), shape.subspan(1)));
    return builder.stack(std::move(parts));
  }

  Values explode(const Values& values) { return explode(values, values); }

  /// Replaces by its elements each value that is small in `model`.
  Values explode(const Values& values, const Values& model) {
    Values elements;
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (!is_small(model[k])) elements.push_back(values[k]);
      if (!is_small(model[k])) continue;
      for (const Sizes& position : positions_in(model[k].type().shape))
        elements.push_back(builder.read(values[k], position));
    }
    return elements;
  }

  Values regroup(std::span<const Value> elements, const std::vector<Type>& types) {
    Values values;
    for (const Type& type : types) {
      const std::size_t count = is_small(type.shape) ? static_cast<std::size_t>(estimate(type.shape)) : 1;
      values.push_back(is_small(type.shape) ? nest(elements.first(count), type.shape) : elements[0]);
      elements = elements.subspan(count);
    }
    return values;
  }

  Values pass_elements(const Operation& operation) {
    Operation passed{.kind = operation.kind,
                     .operands = explode((*this)(operation.operands), operation.operands),
                     .attribute = operation.attribute};
    if (operation.kind == Kind::if_else && passed.operands[0].constant()) {
      return inline_region(operation.regions[passed.operands[0].constant()->as_bool() ? 0 : 1], {});
    }
    if (!consumed_operands(passed).empty()) builder.consume(passed.operands);
    const int is_derivative = operation.kind == Kind::vjp || operation.kind == Kind::jvp ? 1 : 0;
    derivative_depth_ += is_derivative;
    for (const Region& region : operation.regions) {
      Values parameters;
      std::vector<Type> types;
      for (const Value& parameter : region.parameters) {
        types.push_back(parameter.type());
        if (!is_small(parameter)) parameters.push_back(renew({parameter})[0]);
        for (std::size_t k = 0; is_small(parameter) && k < positions_in(parameter.type().shape).size(); ++k) {
          parameters.push_back(make_parameter({parameter.element()}, parameter.name()));
        }
      }
      if (operation.kind == Kind::if_else) builder.open_branch(passed.operands[0], passed.regions.empty());
      if (operation.kind != Kind::if_else) builder.open(parameters);
      passed.regions.push_back(
          builder.close(explode(inline_region(region, regroup(parameters, types)), region.results)));
    }
    derivative_depth_ -= is_derivative;
    return regroup(builder.emit(std::move(passed)), operation.types);
  }

  bool keeps_fusable_;
  bool is_in_unrolled_map_ = false;  // where each copy of a short sum would become a nest of its own
  int derivative_depth_ = 0;
};

}  // namespace

Function scalarise(const Function& function) {
  Builder builder;
  return Scalariser(builder, false).run(function);
}

Function scalarise_unless_fusable(const Function& function) {
  Builder builder;
  return Scalariser(builder, true).run(function);
}

}  // namespace tdl::ir
