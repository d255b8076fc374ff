#include "backend/cuda/plan/staging.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/plan/placement.h"
#include "backend/plan/nests.h"
#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::cuda {
namespace {

using namespace ir;

bool is_control(const Operation& operation) { return is_loop(operation) || operation.kind == Kind::if_else; }

/// Finds the scalars that come from tensors.
class DeviceScalars {
 public:
  explicit DeviceScalars(const Region& body) { follow(body); }

  bool include(const Value& value) const {
    bool found = false;
    for_each_value(value,
                   [&](const Value& inner) { found |= !inner.is_scalar() || scalars_.contains(inner); });
    return found;
  }

 private:
  void follow(const Region& region) {
    for (const Op& op : region.operations) {
      const Place place = place_by_structure(*op);
      if (place == Place::driven && is_control(*op)) {
        follow_control(op);
        continue;
      }
      for (const Region& inner : place == Place::driven ? std::span(op->regions) : std::span<const Region>())
        follow(inner);
      const auto is_included = [&](const Value& value) { return include(value); };
      if (op->kind == Kind::effect ||
          (place == Place::thread && std::ranges::none_of(op->free_values, is_included)))
        continue;
      for (const Value& result : results_of(op)) scalars_.insert(result);
    }
  }

  void follow_control(const Op& op) {
    const bool is_loop = op->kind != Kind::if_else;
    const auto spread = [&] {
      bool grew = false;
      for (const Value& result : results_of(op)) {
        const std::size_t k = result.position();
        const bool is_reached =
            include(op->body().results[k]) || include(is_loop ? op->operands[k] : op->regions[0].results[k]);
        if (!result.is_scalar() || !is_reached || !scalars_.insert(result).second) continue;
        for (const Region& region : is_loop ? std::span(op->regions) : std::span<const Region>())
          scalars_.insert(carried_parameter(region, k));
        grew = is_loop;
      }
      return grew;
    };
    for (bool grew = true; grew; grew = spread()) {
      for (const Region& region : op->regions) follow(region);
    }
  }

  std::unordered_set<Value> scalars_;
};

class Stager : public Rewriter {
 public:
  Stager(Builder& target, const DeviceScalars& on_device) : Rewriter(target), on_device_(on_device) {}

  Values rewrite(const Op& op) override {
    if (!on_host_ || op->regions.empty()) return clone(op);
    const Place place = place_by_structure(*op);
    if (op->kind == Kind::for_loop && op->types.empty() && !op->has_effect && schedule::is_flat(op->body()))
      return builder.accumulate({}, clone_on_device(op->body()));
    if (op->kind == Kind::reduce && place != Place::grid) return {reduce_stored_terms(*op)};
    if (place == Place::driven) return is_control(*op) ? box_carried(op) : clone(op);
    on_host_ = false;
    Values results = clone(op);
    on_host_ = true;
    return results;
  }

 private:
  Region clone_on_device(const Region& region) {
    on_host_ = false;
    Region cloned = clone_region(region);
    on_host_ = true;
    return cloned;
  }

  /// Past a million terms along the first index, each stored one stands for several.
  Value reduce_stored_terms(const Operation& reduction) {
    constexpr std::int64_t most_stored = 1 << 20;
    const Sizes extents = (*this)(extents_of(reduction.body()));
    Values indices;
    for (const Size& extent : extents)
      indices.push_back(
          make_index(indices.empty() ? minimum(maximum(extent, 0), most_stored) : maximum(extent, 0)));
    const auto term = [&](const Sizes& round) {
      Values arguments = indices;
      arguments[0] = (Size(indices[0]) + round[0] * most_stored).value();
      return inline_region(reduction.body(), arguments)[0];
    };
    on_host_ = false;
    builder.open(indices);
    const Size rounds = floor_divide(extents[0] - Size(indices[0]) + most_stored - 1, most_stored);
    const bool is_short = builder.proves_non_negative(most_stored - extents[0]);
    const Value terms = builder.layout(
        builder.close({is_short ? term({0}) : builder.reduce(reduction.reducer(), {rounds}, term)}));
    on_host_ = true;
    return builder.reduce(reduction.reducer(), terms.type().shape,
                          [&](const Sizes& index) { return builder.read(terms, index); });
  }

  Values box_carried(const Op& op) {
    const auto is_boxed = [&](std::size_t k) {
      return op->types[k].shape.empty() && on_device_.include(Value(op, k));
    };
    const auto boxed = [&](Values values) {
      for (std::size_t k = 0; k < values.size(); ++k) {
        if (is_boxed(k)) values[k] = builder.stack({values[k]});
      }
      return values;
    };
    const auto unboxed = [&](Values values) {
      const std::size_t first = values.size() - op->types.size();
      for (std::size_t k = 0; k < op->types.size(); ++k) {
        if (is_boxed(k)) values[first + k] = builder.read(values[first + k], {0});
      }
      return values;
    };
    Operation control{.kind = op->kind, .operands = (*this)(op->operands)};
    const bool is_loop = op->kind != Kind::if_else;
    if (is_loop) builder.consume(control.operands = boxed(control.operands));
    for (const Region& region : op->regions) {
      Values parameters = renew(indices_of(region));
      for (const Value& initial : is_loop ? control.operands : Values{})
        parameters.push_back(make_parameter(initial.type(), region.parameters[parameters.size()].name()));
      if (is_loop) builder.open(parameters);
      if (!is_loop) builder.open_branch(control.operands[0], control.regions.empty());
      const Values results = inline_region(region, is_loop ? unboxed(parameters) : parameters);
      control.regions.push_back(builder.close(is_loop && &region != &op->body() ? results : boxed(results)));
    }
    return unboxed(builder.emit(std::move(control)));
  }

  const DeviceScalars& on_device_;
  bool on_host_ = true;
};

}  // namespace

bool is_better_flat(const Operation& nest) {
  const auto is_long_reduction = [](const Op& op) {
    return op->kind == Kind::reduce && estimate(extents_of(op->body())) >= 32;
  };
  return !schedule::is_flat(nest.body()) ||
         (nest.kind != Kind::map && std::ranges::any_of(nest.body().operations, is_long_reduction));
}

Function keep_on_device(const Function& function) {
  Builder builder;
  const DeviceScalars on_device(function.body);
  return Stager(builder, on_device).run(function);
}

}  // namespace tdl::cuda
