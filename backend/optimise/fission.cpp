#include "backend/optimise/fission.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// What is kept for every trip may take this much memory. A loop that needs more is split a run of trips at a
/// time.
constexpr std::int64_t most_bytes = 64 << 20;
constexpr double least_trips = 4;

Op only_reduction(const Region& body) {
  const auto is_reduction = [](const Op& op) { return op->kind == Kind::reduce; };
  const auto is_straight = [&](const Op& op) {
    return is_scalar_code(*op) && (op->regions.empty() || is_reduction(op));
  };
  if (std::ranges::count_if(body.operations, is_reduction) != 1 ||
      !std::ranges::all_of(body.operations, is_straight))
    return nullptr;
  const Op& reduction = *std::ranges::find_if(body.operations, is_reduction);
  return reduction->reducer() == Reducer::sum ? reduction : nullptr;
}

/// Splits one loop, whose body has been rewritten already.
class LoopSplitter : public Rewriter {
 public:
  LoopSplitter(Builder& target, const Operation& loop)
      : Rewriter(target),
        loop_(loop),
        body_(loop.body()),
        index_(body_.parameters[0]),
        trips_(maximum(extent_of(index_), 0)) {
    for (const Op& op : body_.operations) {
      if (op->has_check) break;  // what follows may rely on it
      if (const Op part = early_part(op)) early_.emplace(part.get(), Early{op});
      if (can_go_after(*op) || is_outer_product(*op)) late_.push_back(op);
    }
  }

  bool has_work() const { return !early_.empty() || !late_.empty(); }

  Size bytes_for_each_trip() const {
    Values kept = taped_values();
    for (const auto& entry : early_) kept.emplace_back(entry.second.map);
    Size bytes;
    for (const Value& value : kept)
      bytes = bytes + product(value.type().shape) * static_cast<std::int64_t>(byte_size(value.element()));
    return bytes;
  }

  Values split() {
    for (const Op& op : body_.operations) {
      if (const Op part = early_part(op); early_.contains(part.get()))
        early_[part.get()].for_all_trips = for_all_trips(op, part);
    }
    const Values taped = taped_values();
    Values initial = loop_.operands;
    for (const Value& value : taped) initial.push_back(builder.zeros(for_each_trip(value.type())));
    builder.consume(initial);
    Values parameters = renew(body_.parameters);
    const Values own = parameters;
    for (const Value& tape : std::span(initial).last(taped.size()))
      parameters.push_back(make_parameter(tape.type()));
    builder.open(parameters);
    Values next = inline_region(body_, own);
    for (std::size_t k = 0; k < taped.size(); ++k) {
      std::vector<Slice> row(taped[k].type().rank() + 1, {0, 1});
      row[0] = {Size(own[0]), std::nullopt};
      next.push_back(builder.update(parameters[own.size() + k], row, (*this)(taped[k])));
    }
    Values results = builder.for_loop(initial, builder.close(next));
    for (std::size_t k = 0; k < taped.size(); ++k) tapes_.emplace(taped[k], results[loop_.types.size() + k]);
    for (const Op& op : late_) add_for_all_trips(*op);
    results.resize(loop_.types.size());
    return results;
  }

  Values rewrite(const Op& op) override {
    if (std::ranges::count(late_, op) > 0) return {};
    if (const auto early = early_.find(op.get()); early != early_.end() && early->second.for_all_trips) {
      Sizes position{Size(index_)};
      if (op != early->second.map) {
        for (const Value& index : early->second.map->body().parameters) position.emplace_back(index);
      }
      return {builder.subtensor(early->second.for_all_trips, (*this)(position))};
    }
    const auto tape = op->kind == Kind::read ? tapes_.find(op->operands[0]) : tapes_.end();
    if (tape == tapes_.end()) return clone(op);
    Sizes index = (*this)(op->sizes);
    index.insert(index.begin(), Size((*this)(index_)));
    return {builder.read(tape->second, std::move(index))};
  }

 private:
  bool is_local(const Value& value) const { return value != index_ && !loop_.uses(value); }

  Values taped_values() const {
    Values taped;
    for (const Op& op : late_) {
      for (const Value& value : op->free_values) {
        if (is_local(value) && std::ranges::count(taped, value) == 0) taped.push_back(value);
      }
    }
    return taped;
  }

  Type for_each_trip(Type type) const {
    type.shape.insert(type.shape.begin(), trips_);
    return type;
  }

  bool can_be_kept(const Type& type) const {
    return is_known_outside(type.shape, loop_) && estimate_bytes(type) * least_trips <= most_bytes;
  }

  /// What of a product need not wait for the loop: the whole map, or only its sum, or nothing.
  Op early_part(const Op& map) const {
    if (map->kind != Kind::map || map->types.size() != 1 || map->has_bound || !can_be_kept(map->types[0]))
      return nullptr;
    const Region& body = map->body();
    const Op sum = only_reduction(body);
    if (sum == nullptr) return nullptr;
    const Value& term = sum->body().results[0];
    const Dependents of_trip(body, {index_});
    if (!is_product(term) ||
        of_trip.include(term.op()->operands[0]) == of_trip.include(term.op()->operands[1]))
      return nullptr;
    const auto waits = [&](const Value& value) { return is_local(value); };
    if (std::ranges::none_of(map->free_values, waits)) return map;
    const Values needed = free_values({body.parameters, slice_for(body, {Value(sum)}), {Value(sum)}});
    return std::ranges::none_of(needed, waits) ? sum : nullptr;
  }

  bool can_be_taped(const Value& value, const Operation& nest) const {
    const bool is_overwritten = std::ranges::any_of(body_.operations, [&](const Op& op) {
      return op->uses(value) && op.get() != &nest && op->kind != Kind::map && op->kind != Kind::reduce &&
             op->kind != Kind::accumulate;
    });
    return !is_local(value) || (!value.is_scalar() && !is_overwritten && can_be_kept(value.type()));
  }

  /// Whether it adds one product to each of the same many elements on every trip, from far fewer factors.
  bool is_outer_product(const Operation& nest) const {
    if (nest.kind != Kind::accumulate || !nest.operands.empty() || nest.has_bound) return false;
    Values indices = indices_of(nest.body());
    std::vector<Op> additions;
    bool is_plain = true;
    walk(nest.body(), [&](const Op& op) {
      if (op->kind == Kind::add_to) {
        additions.push_back(op);
      } else if (op->kind == Kind::accumulate && op->operands.empty()) {
        indices.insert(indices.end(), op->body().parameters.begin(), op->body().parameters.end());
      } else {
        is_plain = is_plain && (op->kind == Kind::read || op->kind == Kind::primitive);
      }
    });
    if (!is_plain || additions.size() != 1) return false;
    const Operation& addition = *additions[0];
    double kept = 0;
    for (const Value& value : nest.free_values) {
      if (!can_be_taped(value, nest)) return false;
      kept += is_local(value) ? estimate(value.type().shape) : 0;
    }
    const Sizes extents = extents_of({indices});
    return is_product(addition.operands[1]) && loop_.uses(addition.operands[0]) &&
           is_known_outside(extents, loop_) && is_known_outside(addition.sizes, loop_, indices) &&
           estimate(extents) >= std::max(16 * kept, 1024.0);
  }

  /// Whether it adds one sum to each of some elements, the same ones on every trip.
  bool can_go_after(const Operation& nest) const {
    if (nest.kind != Kind::accumulate || !nest.operands.empty() || nest.has_bound) return false;
    const Region& body = nest.body();
    const Op reduction = only_reduction(body);
    if (reduction == nullptr || std::ranges::count_if(body.operations, &Operation::adds_outside) != 1)
      return false;
    const Operation& addition = *body.operations.back();
    if (addition.kind != Kind::add_to || addition.operands[1].op() != reduction) return false;
    const auto is_same_each_trip = [&](const Value& value) {
      return loop_.uses(value) || std::ranges::count(body.parameters, value) > 0;
    };
    return is_known_outside(extents_of(body), loop_) &&
           is_known_outside(extents_of(reduction->body()), loop_) &&
           std::ranges::all_of(
               addition.free_values,
               [&](const Value& v) { return v == addition.operands[1] || is_same_each_trip(v); }) &&
           std::ranges::all_of(nest.free_values,
                               [&](const Value& value) { return can_be_taped(value, nest); });
  }

  Value for_all_trips(const Op& map, const Op& part) {
    Region body = map->body();
    if (part != map) body = {body.parameters, slice_for(body, {Value(part)}), {Value(part)}};
    Values indices{make_index(trips_, index_.name())};
    bind(index_, indices[0]);
    const Values own = renew(body.parameters);
    indices.insert(indices.end(), own.begin(), own.end());
    builder.open(indices);
    return builder.map(builder.close(inline_region(body, own)))[0];
  }

  void add_for_all_trips(const Operation& nest) {
    const Region& body = nest.body();
    builder.location = nest.location;
    if (only_reduction(body) == nullptr) {
      // The gather pass then finds the sum over the trips.
      const Values indices = renew(indices_of(body));
      Values with_trip = renew({index_});
      with_trip.insert(with_trip.end(), indices.begin(), indices.end());
      builder.open(with_trip);
      builder.accumulate({}, builder.close(inline_region(body, indices)));
      return;
    }
    const Operation& reduction = *only_reduction(body);
    const Operation& addition = *body.operations.back();
    builder.open(renew(body.parameters));
    Values summed = renew({index_});
    const Values own = renew(reduction.body().parameters);
    summed.insert(summed.end(), own.begin(), own.end());
    builder.open(summed);
    for (const Op& op : slice_for(body, reduction.free_values)) visit(op);
    const Value sum = builder.reduce(Reducer::sum, builder.close(inline_region(reduction.body(), own)));
    builder.add_to(addition.operands[0], (*this)(addition.sizes), sum);
    builder.accumulate({}, builder.close());
  }

  const Operation& loop_;
  const Region& body_;
  Value index_;
  Size trips_;
  struct Early {
    Op map;
    Value for_all_trips;
  };
  std::unordered_map<const Operation*, Early> early_;  // by `early_part`
  std::vector<Op> late_;
  std::unordered_map<Value, Value> tapes_;  // once the loop is built
};

class Fission : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind != Kind::for_loop || op->has_effect || estimate(extents_of(op->body())) < least_trips)
      return clone(op);
    Operation inner_first{.kind = op->kind, .operands = (*this)(op->operands)};
    builder.consume(inner_first.operands);
    inner_first.regions.push_back(clone_region(op->body()));
    for (const Type& type : op->types) inner_first.types.push_back((*this)(type));
    const Op loop = finish(inner_first);
    LoopSplitter splitter(builder, *loop);
    if (!splitter.has_work()) return builder.emit(std::move(inner_first));
    const Size run = maximum(floor_divide(most_bytes, maximum(splitter.bytes_for_each_trip(), 1)), 1);
    const bool is_one_run = builder.proves_non_negative(run - extent_of(loop->body().parameters[0]));
    return is_one_run ? splitter.split() : split_in_runs(*loop, run);
  }

 private:
  Values split_in_runs(const Operation& loop, const Size& run) {
    const Value& index = loop.body().parameters[0];
    const Value number = make_index(floor_divide(maximum(extent_of(index), 1) - 1, run) + 1, "run");
    Rewriter copier(builder);
    const Values carried = copier.renew({loop.body().parameters.begin() + 1, loop.body().parameters.end()});
    builder.open(joined({number}, carried));
    builder.consume(carried);

    const Size first = Size(number) * run;
    Values arguments = copier.renew(loop.body().parameters);
    arguments[0] = make_index(minimum(extent_of(index) - first, run), index.name());
    builder.open(arguments);
    arguments[0] = (first + Size(arguments[0])).value();
    Operation inner{.kind = Kind::for_loop, .operands = carried, .types = loop.types};
    inner.regions.push_back(builder.close(copier.inline_region(loop.body(), arguments)));
    const Op one_run = finish(std::move(inner));
    return builder.for_loop(loop.operands, builder.close(LoopSplitter(builder, *one_run).split()));
  }
};

}  // namespace

Function split_loops(const Function& function) {
  Builder builder;
  return Fission(builder).run(function);
}

}  // namespace tdl::schedule
