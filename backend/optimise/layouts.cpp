#include "backend/optimise/layouts.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

struct Accesses {
  std::vector<Op> operations;
  double count = 0;
};

void find_accesses(const Region& region, const Value& tensor, double trips, Accesses& accesses) {
  trips *= estimate(extents_of(region));
  for (const Op& op : region.operations) {
    if (!op->uses(tensor)) continue;
    for (const Region& inner : op->regions) find_accesses(inner, tensor, trips, accesses);
    if (op->kind != Kind::read && op->kind != Kind::add_to) continue;
    accesses.operations.push_back(op);
    accesses.count += trips;
  }
}

/// Whether a short last axis is only ever indexed by constants, as a point's coordinates are, and each row is
/// visited so often, by a loop inside the nest, that a tensor for each coordinate would pay.
bool are_fields(const Operation& nest, const Sizes& shape, const Accesses& accesses) {
  constexpr std::int64_t most_fields = 8;
  constexpr double least_visits = 16;
  const std::int64_t fields = shape.back().constant().value_or(0);
  const auto runs_along_rows = [&](const Op& access) {
    const Size& row = access->sizes.rbegin()[1];
    return any_value(row, [&](const Value& index) {
      return is_index(index) && !nest.uses(index) && index != nest.body().parameters[0] &&
             constant_step(row, index) == 1 && estimate(extent_of(index)) >= least_visits;
    });
  };
  return fields > 1 && fields <= most_fields && accesses.count >= least_visits * estimate(shape) &&
         std::ranges::all_of(accesses.operations,
                             [](const Op& access) { return access->sizes.back().constant().has_value(); }) &&
         std::ranges::any_of(accesses.operations, runs_along_rows);
}

/// The axis that should come last, if another should.
std::optional<std::size_t> vector_axis(const Operation& nest, const Value& tensor) {
  const Sizes& shape = tensor.type().shape;
  Accesses accesses;
  find_accesses(nest.body(), tensor, 1, accesses);
  // The copy must be paid for by the accesses. Of unknown sizes, only several for each trip can be expected
  // to.
  const double needed = is_constant(shape) ? estimate(shape) : 4 * estimate(extents_of(nest.body()));
  if (shape.size() < 2 || accesses.count < needed) return std::nullopt;
  if (are_fields(nest, shape, accesses)) return shape.size() - 2;
  for (std::size_t axis = shape.size() - 1; axis-- > 0;) {
    const auto index = accesses.operations[0]->sizes[axis].variable();
    if (!index || std::ranges::count(nest.body().parameters, *index) == 0 || estimate(shape[axis]) < 8)
      continue;
    const Dependents of_index(nest.body(), {*index});
    const auto is_uniform_elsewhere = [&](const Op& access) {
      Sizes others = access->sizes;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(axis));
      return access->sizes[axis].variable() == index && is_computed_inside(others.back(), nest) &&
             !of_index.include(others);
    };
    if (std::ranges::all_of(accesses.operations, is_uniform_elsewhere)) return axis;
  }
  return std::nullopt;
}

Sizes moved_last(Sizes sizes, std::size_t axis) {
  const auto position = sizes.begin() + static_cast<std::ptrdiff_t>(axis);
  std::rotate(position, position + 1, sizes.end());
  return sizes;
}

class LayoutChanger : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    const auto moved =
        op->kind == Kind::read || op->kind == Kind::add_to ? moved_.find(op->operands[0]) : moved_.end();
    if (moved != moved_.end()) {
      Operation access{.kind = op->kind,
                       .operands = (*this)(op->operands),
                       .sizes = moved_last((*this)(op->sizes), moved->second.axis)};
      access.operands[0] = moved->second.tensor;
      return builder.emit(std::move(access));
    }
    if (!is_nest(*op) || !moved_.empty() || !holds_only_scalar_code(op->body())) {
      return clone(op);
    }
    for (const Value& tensor : op->free_values) {
      const auto axis = tensor.type().is_accumulator ? std::nullopt : vector_axis(*op, tensor);
      if (axis) moved_.emplace(tensor, Moved{with_axis_last((*this)(tensor), *axis), *axis});
    }
    const Values results = op->kind == Kind::accumulate ? rewrite_accumulate(*op) : clone(op);
    moved_.clear();
    return results;
  }

 private:
  struct Moved {
    Value tensor;
    std::size_t axis;
  };

  Value with_axis_last(const Value& tensor, std::size_t axis) {
    const Values indices = make_indices(moved_last(tensor.type().shape, axis));
    Sizes index = as_sizes(indices);
    std::rotate(index.begin() + static_cast<std::ptrdiff_t>(axis), index.end() - 1, index.end());
    builder.open(indices);
    return builder.layout(builder.close({builder.read(tensor, index)}));
  }

  Values rewrite_accumulate(const Operation& accumulate) {
    const Region& body = accumulate.body();
    Values initial = (*this)(accumulate.operands);
    Values parameters = renew(body.parameters);
    const std::size_t first = parameters.size() - initial.size();
    for (std::size_t k = 0; k < initial.size(); ++k) {
      const auto axis = vector_axis(accumulate, body.parameters[first + k]);
      if (!axis) continue;
      initial[k] = with_axis_last(initial[k], *axis);
      parameters[first + k] = make_accumulator(initial[k].type(), parameters[first + k].name());
      moved_.emplace(body.parameters[first + k], Moved{parameters[first + k], *axis});
    }
    builder.consume(initial);
    builder.open(parameters);
    Values totals = builder.accumulate(initial, builder.close(inline_region(body, parameters)));
    for (std::size_t k = 0; k < totals.size(); ++k) {
      const auto moved = moved_.find(body.parameters[first + k]);
      if (moved == moved_.end()) continue;
      totals[k] = builder.tabulate((*this)(accumulate.types[k].shape), [&](const Sizes& index) {
        return builder.read(totals[k], moved_last(index, moved->second.axis));
      });
    }
    return totals;
  }

  std::unordered_map<Value, Moved> moved_;  // within the present nest
};

}  // namespace

Function choose_layouts(const Function& function) {
  Builder builder;
  return LayoutChanger(builder).run(function);
}

}  // namespace tdl::schedule
