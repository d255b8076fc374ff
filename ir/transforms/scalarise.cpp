#include "ir/transforms/scalarise.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/transforms/small_tensors.h"

namespace tdl::ir {
namespace {

constexpr double most_coordinates = 4;
constexpr double least_lanes = 4;
constexpr double most_repeated_scalar_work = 1500;
constexpr double most_repeated_work = 1.3;  // as a factor
constexpr double most_unrolled_work = 20'000;
/// Of one loop, and of all in a function. The time to compile grows with these.
constexpr double most_loop_work = 10'000;
constexpr double most_work_of_loops = 60'000;

bool is_derivative(const Operation& operation) {
  return operation.kind == Kind::vjp || operation.kind == Kind::jvp;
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
      case Kind::map:
        if ((is_unrollable(*op) && !waits_for_derivative(*op) && !is_better_in_lanes(*op)) ||
            continues_scalars(*op))
          return unroll_map(*op);
        if (const Value sums = sums_of_coordinates(*op)) return {sums};
        return picks_coordinates(*op) ? unroll_last_axis(*op) : clone(op);
      case Kind::read: return {element((*this)(op->operands[0]), (*this)(op->sizes))};
      case Kind::reduce:
        return is_unrollable(*op) && pays_to_unroll(*op) ? Values{unroll_reduce(*op)} : clone(op);
      case Kind::update:
        return (is_small(Value(op)) || updates_scalars(*op)) && is_constant((*this)(op->sizes))
                   ? fold_update(op)
                   : clone(op);
      case Kind::reshape:
      case Kind::stop_gradient: {
        const Value source = (*this)(op->operands[0]);
        const Sizes shape = (*this)(op->types[0].shape);
        // A reshape to another count stands behind a check that fails.
        if (!is_joined(source) || !fits_registers(shape) || product(shape) != product(source.type().shape))
          return clone(op);
        Values elements = elements_of(source);
        for (Value& element : elements)
          element = op->kind == Kind::reshape ? element : builder.wrap(op->kind, element);
        return {nest(elements, shape)};
      }
      case Kind::for_loop:
        if (is_worth_unrolling(*op)) return unroll_loop(*op);
        [[fallthrough]];
      case Kind::vjp:
      case Kind::jvp:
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

  /// The passes of a Jacobian are unrolled once the work that they share has left them.
  static bool waits_for_derivative(const Operation& map) {
    return std::ranges::any_of(map.body().operations, [](const Op& op) { return is_derivative(*op); });
  }

  /// Such as the passes of a model's Jacobian: each is long, and they differ only in their data.
  static bool is_better_in_lanes(const Operation& map) {
    const auto is_plain = [](const Op& op) { return op->kind == Kind::stack || is_scalar_code(*op); };
    return estimate(extents_of(map.body())) >= least_lanes &&
           estimate_work(map) > most_repeated_scalar_work &&
           std::ranges::all_of(map.body().operations, is_plain);
  }

  /// Whether a light map takes a good part of its elements from tensors that are made of scalars.
  bool continues_scalars(const Operation& map) const {
    const Sizes extents = extents_of(map.body());
    double scalars = 0;
    for (const Value& value : (*this)(map.free_values))
      scalars += is_joined(value) ? estimate(value.type().shape) : 0;
    return fits_registers(extents) && 2 * scalars >= estimate(extents) && is_light(map.body());
  }

  /// Whether a large map's last index runs over a few coordinates, and picks from a tensor that is made of
  /// scalars.
  bool picks_coordinates(const Operation& map) const {
    const Region& body = map.body();
    const Size& last = extent_of(body.parameters.back());
    return body.parameters.size() > 1 && !map.is_layout() && last.constant() && last.offset() > 1 &&
           estimate(last) <= most_coordinates && std::ranges::all_of(body.results, &Value::is_scalar) &&
           std::ranges::all_of(body.operations,
                               [](const Op& op) {
                                 return op->regions.empty() ||
                                        (has_only_short_loops(*op) && is_scalar_code(*op));
                               }) &&
           picks_from_scalars(map, body.parameters.back());
  }

  bool picks_from_scalars(const Operation& map, const Value& index) const {
    bool picks = false;
    walk(map.body(), [&](const Op& op) {
      if (op->kind != Kind::read || !op->uses(index) || !map.uses(op->operands[0])) return;
      const Value tensor = (*this)(op->operands[0]);
      // Vectors can read a constant one where it lies.
      picks = picks || (is_joined(tensor) && !tensor.op()->free_values.empty());
    });
    return picks;
  }

  Values unroll_last_axis(const Operation& map) {
    const Region& body = map.body();
    const Values indices = renew({body.parameters.begin(), body.parameters.end() - 1});
    builder.open(indices);
    const bool was_in_map = std::exchange(is_in_unrolled_map_, true);
    std::vector<Values> elements(map.types.size());
    for (const Sizes& position : positions_in({extent_of(body.parameters.back())})) {
      const Values yielded = inline_region(body, joined(indices, {position[0].value()}));
      for (std::size_t k = 0; k < yielded.size(); ++k) elements[k].push_back(yielded[k]);
    }
    is_in_unrolled_map_ = was_in_map;
    Values rows;
    for (const Values& each : elements) rows.push_back(builder.stack(each));
    return builder.map(builder.close(rows));
  }

  /// A sum of points stores them all, and then sums each coordinate. If those share little work, each gets a
  /// sum of its own that stores nothing.
  Value sums_of_coordinates(const Operation& map) {
    const Region& body = map.body();
    if (map.types.size() != 1) return {};
    const Operation& sum = *body.results[0].op();
    if (map.weight != 3 || body.operations.size() != 1 || sum.kind != Kind::reduce ||
        sum.reducer() != Reducer::sum || !is_small(extents_of(body)) || body.parameters.size() != 1)
      return {};
    const Operation& read = *sum.body().results[0].op();
    if (read.kind != Kind::read || read.sizes != as_sizes(joined(sum.body().parameters, body.parameters)))
      return {};
    const Op points = (*this)(read.operands[0]).op();
    if (points->kind != Kind::map || points->types.size() != 1 || !points->is_pure() ||
        builder.reads_consumed(*points) || extents_of(points->body()) != (*this)(extents_of(sum.body())) ||
        !is_joined(points->body().results[0]) ||
        points->types[0].shape.back() != extent_of(body.parameters[0]))
      return {};
    std::vector<Region> terms;
    double work = 0;
    for (const Value& coordinate : points->body().results[0].op()->operands) {
      const Region& term = terms.emplace_back(
          Region{points->body().parameters, slice_for(points->body(), {coordinate}), {coordinate}});
      if (!holds_only_scalar_code(term)) return {};
      work += estimate_work(term);
    }
    if (work > most_repeated_work * estimate_work(points->body())) return {};
    Values sums;
    for (const Region& term : terms)
      sums.push_back(builder.reduce(Reducer::sum, Rewriter(builder).clone_region(term)));
    return builder.stack(sums);
  }

  bool updates_scalars(const Operation& update) const {
    return fits_registers(update.types[0].shape) && std::ranges::any_of((*this)(update.operands), is_joined);
  }

  bool is_worth_unrolling(const Operation& loop) const {
    const double work = estimate_work(loop);
    return !loop.has_effect && has_only_short_loops(loop) && work <= most_loop_work &&
           work_of_loops_ + work <= most_work_of_loops && runs_over_parts(loop);
  }

  Values unroll_loop(const Operation& loop) {
    work_of_loops_ += estimate_work(loop);
    Values carried = (*this)(loop.operands);
    for (const Sizes& position : positions_in(extents_of(loop.body())))
      carried = inline_region(loop.body(), joined({position[0].value()}, carried));
    return carried;
  }

  /// One element of a short, light map is computed and not read, which may fold it away.
  Value element(const Value& tensor, const Sizes& index) {
    const Operation& source = *tensor.op();
    if (source.kind != Kind::map || source.is_layout() || !is_constant(index) ||
        !fits_registers(tensor.type().shape) || !source.is_pure() ||
        !proves_inside(index, tensor.type().shape) || builder.reads_consumed(source) ||
        !is_light(source.body()))
      return builder.read(tensor, index);
    return Scalariser(builder, false).trip(source.body(), index)[tensor.position()];
  }

  Values elements_of(const Value& tensor) {
    Values elements;
    for (const Sizes& position : positions_in(tensor.type().shape))
      elements.push_back(element(tensor, position));
    return elements;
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
    Values elements = elements_of((*this)(update->operands[0]));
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

  /// For each of some values, whether it is passed element by element.
  using Parted = std::vector<bool>;

  Values explode(const Values& values, const Parted& parted) {
    Values elements;
    for (std::size_t k = 0; k < values.size(); ++k)
      elements = joined(std::move(elements), parted[k] ? elements_of(values[k]) : Values{values[k]});
    return elements;
  }

  Values regroup(std::span<const Value> elements, const std::vector<Type>& types, const Parted& parted) {
    Values values;
    for (const Type& type : types) {
      const bool is_parted = parted[values.size()];
      const std::size_t count = is_parted ? static_cast<std::size_t>(estimate(type.shape)) : 1;
      values.push_back(is_parted ? nest(elements.first(count), type.shape) : elements[0]);
      elements = elements.subspan(count);
    }
    return values;
  }

  /// What goes into an operation's regions, but for an index, and what comes out.
  struct Parting {
    Parted inputs;
    Parted outputs;
    bool operator==(const Parting&) const = default;
  };

  /// The regions, rewritten. `found` gains what they turn out to treat as scalars.
  std::vector<Region> parted_regions(const Operation& operation, const Value& condition,
                                     const Parting& parting, Parting& found) {
    std::vector<Region> regions;
    for (const Region& region : operation.regions) {
      const Parted inputs = joined(Parted(indices_of(region).size()), parting.inputs);
      Values parameters;
      for (std::size_t k = 0; k < inputs.size(); ++k) {
        const Value& parameter = region.parameters[k];
        if (!inputs[k]) parameters.push_back(renew({parameter})[0]);
        for (int n = 0; inputs[k] && n < estimate(parameter.type().shape); ++n)
          parameters.push_back(make_parameter({parameter.element()}, parameter.name()));
      }
      condition ? builder.open_branch(condition, regions.empty()) : builder.open(parameters);
      const Values arguments = regroup(parameters, types_of(region.parameters), inputs);
      const Values results = inline_region(region, arguments);
      const bool is_test = operation.kind == Kind::while_loop && regions.empty();
      regions.push_back(builder.close(is_test ? results : explode(results, parting.outputs)));
      for (std::size_t k = 0; !is_test && k < results.size(); ++k)
        found.outputs[k] = found.outputs[k] || is_joined(results[k]);
      for (std::size_t k = 0; is_derivative(operation) && k < arguments.size(); ++k) {
        found.inputs[k] =
            found.inputs[k] || (fits_registers(arguments[k].type().shape) &&
                                is_only_picked_from(without_dead_operations(regions.back()), arguments[k]));
      }
    }
    if (is_loop(operation)) found.inputs = found.outputs;
    return regions;
  }

  Values pass_elements(const Operation& operation) {
    const Values operands = (*this)(operation.operands);
    const Value condition = operation.kind == Kind::if_else ? operands[0] : Value();
    if (condition && condition.constant())
      return inline_region(operation.regions[condition.constant()->as_bool() ? 0 : 1], {});
    const Region& body = operation.body();
    Parting parting;
    for (const Value& input : std::span(body.parameters).subspan(indices_of(body).size()))
      parting.inputs.push_back(is_small(input));
    for (const Value& output : body.results) parting.outputs.push_back(is_small(output));

    // The operands come first, since the regions must know what a loop overwrites.
    const auto parted_operands = [&] {
      if (condition) return operands;
      Values parts = explode(
          operands, joined(parting.inputs, operation.kind == Kind::jvp ? parting.inputs : parting.outputs));
      if (is_loop(operation)) builder.consume(parts);
      return parts;
    };
    derivative_depth_ += is_derivative(operation) ? 1 : 0;
    const double work_before = work_of_loops_;
    Operation passed{.kind = operation.kind, .attribute = operation.attribute};
    // Whether a larger tensor is made of scalars shows only once the regions have been rewritten.
    for (Parting found = parting;; parting = found) {
      work_of_loops_ = work_before;
      passed.operands = parted_operands();
      passed.regions = parted_regions(operation, condition, parting, found);
      if (found == parting) break;
    }
    derivative_depth_ -= is_derivative(operation) ? 1 : 0;
    return regroup(builder.emit(std::move(passed)), operation.types,
                   joined(parting.outputs, operation.kind == Kind::vjp ? parting.inputs : parting.outputs));
  }

  double work_of_loops_ = 0;  // that have been unrolled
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
