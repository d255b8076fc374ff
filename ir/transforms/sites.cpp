#include "ir/transforms/sites.h"

#include <algorithm>
#include <unordered_map>

#include "ir/analysis.h"
#include "ir/division.h"
#include "ir/product.h"
#include "ir/queries.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

using Axis = IndexSolution::Axis;

void find_sites(const Operation& nest, const Region& region, Site way, std::vector<Site>& sites) {
  for (const Value& index : indices_of(region)) {
    if (!is_known_outside(extent_of(index), nest)) return;
    way.indices.push_back(index);
  }
  way.path.push_back({&region, nullptr});
  for (const Op& op : region.operations) {
    if (!op->adds_outside) continue;
    way.path.back().next = op;
    if (op->kind == Kind::add_to) sites.push_back(way);
    if (op->kind != Kind::if_else && (op->kind != Kind::accumulate || !op->operands.empty())) continue;
    for (const Region& inner : op->regions) find_sites(nest, inner, way, sites);
  }
}

/// A window such as `q + dilation * s` may wrap if the dilation is data. With a step of 1 it is solved for
/// `q` all the same, since the subtraction wraps back.
std::optional<IndexSolution> solve_through_wrapping(const Site& site, const auto& depends,
                                                    const auto& is_data) {
  Sizes position = site.position;
  for (Size& size : position) {
    const Atom* atom = lone_atom(size);
    const auto is_used = [&](const Value& index) { return extent_of(index) != 1 && size.depends_on(index); };
    if (atom != nullptr && is_wrapped(*atom) && !is_data(size) &&
        std::ranges::count_if(site.indices, is_used) > 1)
      size = Size(atom->left);
  }
  auto solution =
      solve_indices(site.indices, position, site.addition().operands[0].type().shape, depends, is_data);
  if (!solution || position == site.position) return solution;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    if (position[axis] != site.position[axis] && solution->axes[axis].kind != Axis::Kind::scaled)
      return std::nullopt;
  }
  for (Size& index : solution->old_indices) index = wrapped(index);
  return solution;
}

}  // namespace

std::vector<std::vector<Op>> Site::slices(const Value& wanted) const {
  std::vector<std::vector<Op>> slices(path.size());
  Values needed{wanted};
  for (std::size_t level = path.size(); level-- > 0;) {
    if (path[level].next->kind == Kind::if_else) needed.push_back(path[level].next->operands[0]);
    slices[level] = slice_for(*path[level].region, needed);
    for (const Op& op : slices[level])
      needed.insert(needed.end(), op->free_values.begin(), op->free_values.end());
  }
  return slices;
}

std::vector<Site> sites_in(const Operation& accumulate) {
  std::vector<Site> sites;
  find_sites(accumulate, accumulate.body(), {}, sites);
  return sites;
}

std::optional<double> term_work(const Site& site) {
  const Operation& addition = site.addition();
  Values wanted{addition.operands[1]};
  for (const Size& size : addition.sizes) wanted.push_back(size.value());
  double work = 0;
  for (const Value& value : wanted) {
    const std::vector<std::vector<Op>> slices = site.slices(value);
    for (std::size_t level = 0; level < slices.size(); ++level) {
      const bool moves_under_loop =
          std::ranges::any_of(std::span(site.path).subspan(level + 1),
                              [](const Site::Level& inner) { return !indices_of(*inner.region).empty(); });
      for (const Op& op : slices[level]) {
        if (!op->is_pure() || !is_scalar_code(*op) || (moves_under_loop && estimate_work(*op) > 64))
          return std::nullopt;
        work += estimate_work(*op);
      }
    }
  }
  return work;
}

bool repeats_slow_work(const std::vector<Site>& sites) {
  constexpr int most_repeats = 2;
  std::unordered_map<const Operation*, int> repeats;
  for (const Site& site : sites) {
    for (const std::vector<Op>& slice : site.slices(site.addition().operands[1])) {
      for (const Op& op : slice) {
        // One that some index leaves alone is hoisted or stored later.
        const auto moves_it = [&](const Value& index) {
          return Dependents(*site.path[0].region, {index}).include(*op);
        };
        if (is_slow(*op) && std::ranges::all_of(site.indices, moves_it) && ++repeats[op.get()] > most_repeats)
          return true;
      }
    }
  }
  return false;
}

bool solve(const Operation& nest, Site& site) {
  const Operation& addition = site.addition();
  const Sizes& shape = addition.operands[0].type().shape;
  if (std::ranges::any_of(addition.sizes, [](const Size& size) { return may_divide_by_zero(size); }))
    return false;
  const auto is_data = [&](const Size& size) { return !is_known_outside(size, nest, site.indices); };
  const bool is_guarded = std::ranges::any_of(
      site.path, [](const Site::Level& level) { return level.next->kind == Kind::if_else; });
  site.position = addition.sizes;
  for (std::size_t axis = 0; axis < shape.size() && !is_guarded; ++axis) {
    const auto check = addition.sizes[axis].variable();
    if (!check || check->op()->kind != Kind::bound || check->op()->sizes[1] != shape[axis]) continue;
    const Size& index = check->op()->sizes[0];
    const auto is_stepped = [&](const Value& own) { return constant_step(index, own) == 1; };
    const auto is_used = [&](const Value& own) { return index.depends_on(own); };
    if (!is_data(index) && std::ranges::any_of(site.indices, is_stepped) &&
        std::ranges::count_if(site.indices, is_used) == 1)
      site.position[axis] = index;
  }
  if (std::ranges::any_of(site.position, is_data)) site.position = addition.sizes;
  site.is_checked = site.position != addition.sizes;
  const auto depends = [&](const Size& size, const Value& index) {
    return is_data(size) ? Dependents(nest.body(), {index}).include(size) : size.depends_on(index);
  };
  auto solution = solve_through_wrapping(site, depends, is_data);
  if (!solution) return false;
  // A position from data is computed once for each element, so only the box may decide whether it exists.
  if (std::ranges::any_of(addition.sizes, is_data) &&
      (!solution->conditions.empty() || (is_guarded && !solution->summed.empty())))
    return false;
  if (std::ranges::any_of(site.position, is_data) && !is_constant(extents_of({solution->summed})))
    return false;
  if (site.is_checked && std::ranges::any_of(solution->axes, [&](const Axis& axis) {
        const auto k = static_cast<std::size_t>(&axis - solution->axes.data());
        return axis.kind != Axis::Kind::scaled &&
               (site.position[k] != addition.sizes[k] || axis.kind == Axis::Kind::split);
      }))
    return false;
  site.solution = std::move(*solution);
  const double trips =
      estimate(extents_of({site.solution.box})) * estimate(extents_of({site.solution.summed}));
  return trips <= 4 * estimate(extents_of({site.indices})) + estimate(shape);
}

bool spans(const Site& site, std::size_t axis) {
  const Operation& addition = site.addition();
  const Size& length = addition.operands[0].type().shape[axis];
  const auto is_steady = [&](const Value& value) {
    return value.op()->kind == Kind::size_variable || length.depends_on(value);
  };
  return all_values(length, [&](const Value& variable) {
    return std::ranges::any_of(site.indices, [&](const Value& index) {
      return addition.sizes[axis].depends_on(index) && extent_of(index).depends_on(variable) &&
             all_values(extent_of(index), is_steady);
    });
  });
}

bool has_loose_box(const Site& site) {
  const IndexSolution& solution = site.solution;
  const Sizes& shape = site.addition().operands[0].type().shape;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    const Axis& axis = solution.axes[k];
    const bool is_whole = axis.kind == Axis::Kind::split || (axis.kind == Axis::Kind::scaled &&
                                                             extent_of(solution.box[axis.first]) == shape[k]);
    if (is_whole && !spans(site, k)) return true;
  }
  return estimate(extents_of({solution.box})) > 8 * estimate(extents_of({site.indices}));
}

}  // namespace tdl::ir
