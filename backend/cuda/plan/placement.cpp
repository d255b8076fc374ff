#include "backend/cuda/plan/placement.h"

#include <algorithm>
#include <utility>

#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/upper_bound.h"

namespace tdl::cuda {
namespace {

using namespace ir;

/// One thread does about this many additions in the time that a launch takes.
constexpr double launch_work = 300;
constexpr std::size_t most_deferred = 24;

bool is_few(const Sizes& shape) { return is_constant(shape) && estimate(shape) <= launch_work / 4; }

/// Whether one thread does it, or one trip of it, sooner than launches would.
bool is_small(const Operation& operation) {
  if (operation.kind == Kind::copy || operation.kind == Kind::update || operation.kind == Kind::stack)
    return is_few(operation.operands.back().type().shape);
  if (is_nest(operation)) {
    // A range that changes from trip to trip is taken to be short; one of unknown size may be any length.
    const auto is_limited = [&](const Size& extent) {
      const bool varies =
          any_value(extent, [](const Value& value) { return value.op()->kind != Kind::size_variable; });
      return extent.constant() || (varies && is_scalar_code(operation));
    };
    const Sizes extents = extents_of(operation.body());
    if (!std::ranges::all_of(extents, is_limited) ||
        estimate_work(operation) > launch_work * (is_constant(extents) ? 1 : 4))
      return false;
  }
  return std::ranges::all_of(operation.regions, [](const Region& region) {
    return std::ranges::all_of(region.operations, [](const Op& op) { return is_small(*op); });
  });
}

void for_each_inner_type(const Operation& operation, const std::function<void(const Type&)>& visit) {
  for (const Region& region : operation.regions)
    walk(region, [&](const Op& op) { std::ranges::for_each(op->types, visit); });
}

/// Whether the host can set aside memory for every tensor that is made inside.
bool has_bounded_temporaries(const Operation& operation) {
  bool bounded = true;
  for_each_inner_type(operation, [&](const Type& type) {
    for (const Size& size : type.shape)
      bounded = bounded && upper_bound(size, [&](const Value& value) { return operation.uses(value); });
  });
  return bounded;
}

double count_launches(const Region& region) {
  double launches = 0;
  for (const Op& op : region.operations) {
    if (is_nest(*op)) {
      ++launches;
      continue;
    }
    for (const Region& inner : op->regions) launches += estimate(extents_of(inner)) * count_launches(inner);
  }
  return launches;
}

Place place_of_nest(const Operation& nest) {
  const Region& body = nest.body();
  if (nest.kind == Kind::reduce && is_scalar_code(nest))
    return is_straight(nest) ? Place::grid : Place::thread;
  if (nest.kind == Kind::reduce)
    return is_small(nest) && has_bounded_temporaries(nest) ? Place::thread : Place::driven;
  if (schedule::is_flat(body)) return Place::grid;
  const bool has_few_long_trips =
      estimate_work(body) > launch_work * estimate(extents_of(body)) * (1 + count_launches(body));
  return has_bounded_temporaries(nest) && !has_few_long_trips ? Place::grid : Place::driven;
}

}  // namespace

bool is_straight(const Operation& operation) {
  return !operation.has_check && std::ranges::none_of(operation.regions, [](const Region& region) {
    return contains(region, Kind::for_loop) || contains(region, Kind::while_loop) ||
           contains(region, Kind::accumulate);
  });
}

Place place_by_structure(const Operation& operation) {
  const Kind kind = operation.kind;
  if (kind == Kind::data || kind == Kind::reshape || (kind == Kind::barrier && operation.types[0].rank() > 0))
    return Place::host;
  if (operation.has_effect) return Place::driven;
  if (is_nest(operation)) return place_of_nest(operation);
  return is_small(operation) && has_bounded_temporaries(operation) ? Place::thread : Place::driven;
}

Place Placement::choose(const Operation& operation) {
  const Place place = place_by_structure(operation);
  if (place != Place::thread) return place;
  std::size_t repeated = 1;
  bool touches_device = !is_scalar_code(operation);
  for (const Value& value : operation.free_values) {
    touches_device =
        touches_device || !value.is_scalar() || value.type().is_accumulator || is_on_device(value);
    if (is_on_device(value)) repeated += on_device_.at(value);
  }
  if (!touches_device) return Place::host;
  if (operation.kind != Kind::primitive || repeated > most_deferred) return place;
  return Place::deferred;
}

void Placement::place(const Region& region) {
  for (const Op& op : region.operations) {
    for (const Type& type : op->types) fetch(type.shape);
    const Place place = places_[op.get()] = choose(*op);
    if (place == Place::driven) drive(*op);
    if (place == Place::grid) {
      fetch(extents_of(op->body()));
      walk(op->body(), [&](const Op& inner) {
        if (inner->kind == Kind::reduce) fetch(extents_of(inner->body()));
      });
    }
    if (place == Place::grid || place == Place::thread)
      for_each_inner_type(*op, [&](const Type& type) { fetch(type.shape); });
    // The host finds the slice, which a map may be computed straight into.
    if (op->kind == Kind::update && !op->operands[1].is_scalar()) fetch(op->sizes);

    if (place == Place::host || (place == Place::driven && op->kind != Kind::accumulate)) continue;
    for (const Value& result : results_of(op)) {
      if (!result.is_scalar()) continue;
      std::size_t repeated = 1;
      for (const Value& value : place == Place::deferred ? op->free_values : Values{})
        repeated += is_on_device(value) ? on_device_.at(value) : 0;
      on_device_.emplace(result, repeated);
      if (place != Place::deferred) cells_.emplace(result, cell_count());
    }
  }
  // The host's own copies may rely on what a check says of the host's values, so it makes that check itself.
  const auto is_of_host = [&](const Size& fact) {
    return !any_value(fact, [&](const Value& value) { return is_on_device(value); });
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (const Op& op : region.operations) {
      Sizes facts;
      if (op->kind == Kind::check && of(op) == Place::thread) collect_facts(op->operands[0], true, facts);
      if (std::ranges::none_of(facts, is_of_host)) continue;
      places_[op.get()] = Place::host;
      for (const Value& value : op->free_values) fetch(value);
      moved = true;
    }
  }
}

/// The host carries the scalars of the loops and branches that it runs.
void Placement::drive(const Operation& operation) {
  const bool is_nest_of_tensors = operation.kind == Kind::map || operation.kind == Kind::accumulate;
  const auto fetch_all = [&](const Values& values) {
    for (const Value& value : is_nest_of_tensors ? Values{} : values)
      for_each_value(value, [&](const Value& inner) { fetch(inner); });
  };
  if (!operation.regions.empty()) fetch_all(operation.operands);
  for (const Region& region : operation.regions) {
    fetch(extents_of(region));
    place(region);
    fetch_all(region.results);
  }
}

void Placement::fetch(const Value& value) {
  if (on_device_.erase(value) == 0) return;
  Place& place = places_.at(value.op().get());
  if (place != Place::deferred) {
    fetched_.insert(value);
    return;
  }
  place = Place::host;
  for (const Value& operand : value.op()->free_values) fetch(operand);
}

void Placement::fetch(const Sizes& sizes) {
  for (const Size& size : sizes) {
    size.for_each_value([&](const Value& value) {
      fetch(value);
      if (is_index(value)) fetch(Sizes{extent_of(value)});
    });
  }
}

}  // namespace tdl::cuda
