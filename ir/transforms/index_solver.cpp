#include "ir/transforms/index_solver.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::ir {
namespace {

using Axis = IndexSolution::Axis;

class Solver {
 public:
  Solver(const Values& indices, const Sizes& position, const Sizes& shape)
      : indices_(indices),
        position_(position),
        shape_(shape),
        roles_(indices.size(), Role::free),
        boxes_(shape.size()) {
    solution_.axes.resize(shape.size());
    solution_.old_indices.resize(indices.size());
    for (std::size_t k = 0; k < indices.size(); ++k) {
      if (extent_of(indices[k]) == 1) roles_[k] = Role::boxed;
    }
  }

  /// An axis that one index steps along keeps that index.
  void keep_lone_index(std::size_t axis) {
    const Size position = position_[axis].substitute([&](const Value& value) {
      return std::ranges::count(indices_, value) > 0 && extent_of(value) == 1 ? Size(0) : Size(value);
    });
    const auto used = [&](const Value& index) { return position.depends_on(index); };
    if (std::ranges::count_if(indices_, used) != 1) return;
    const auto k = static_cast<std::size_t>(std::ranges::find_if(indices_, used) - indices_.begin());
    const std::int64_t step = constant_step(axis, k);
    if (step == 0 || roles_[k] != Role::free) return;
    boxes_[axis] = {make_index(maximum(extent_of(indices_[k]), 0), indices_[k].name())};
    assign(k, Size(boxes_[axis][0]), Role::boxed);
    solution_.axes[axis] = {Axis::Kind::scaled, 0, step, position - Size(indices_[k]) * step};
  }

  /// Solves `step * p + rest = element` for the index `p` with the most values.
  bool solve_window(std::size_t axis) {
    const auto p = best_index(axis, [](std::int64_t step) { return step > 0 || step == -1; });
    if (!p) return false;
    const std::int64_t step = constant_step(axis, *p);
    Size rest = position_[axis] - Size(indices_[*p]) * step;
    roles_[*p] = Role::solved;
    if (step == 1 || step == -1) {
      boxes_[axis] = {make_index(shape_[axis], indices_[*p].name())};
      solution_.axes[axis].kind = Axis::Kind::scaled;
      return pin(rest) && require(*p, (Size(boxes_[axis][0]) - renamed(rest)) * step);
    }
    boxes_[axis] = {make_index(floor_divide(shape_[axis] + step - 1, step)), make_index(step)};
    solution_.axes[axis] = {Axis::Kind::split, 0, step};
    // Only every step-th value of an index with coefficient 1 can reach a given element.
    const auto r = best_index(axis, [](std::int64_t other) { return other == 1; });
    if (r) rest = rest - Size(indices_[*r]);
    const bool is_fixed = std::ranges::none_of(
        indices_, [&](const Value& index) { return extent_of(index) != 1 && rest.depends_on(index); });
    if (r && is_fixed && proves_non_negative(step - extent_of(indices_[*r]))) {
      // No two trips meet, so both indices stay.
      boxes_[axis].clear();
      for (const std::size_t k : {*p, *r}) {
        assign(k,
               Size(boxes_[axis].emplace_back(
                   make_index(maximum(extent_of(indices_[k]), 0), indices_[k].name()))),
               Role::boxed);
      }
      solution_.axes[axis].offset = renamed(rest);
      return true;
    }
    if (!pin(rest)) return false;
    const Size gap = Size(boxes_[axis][1]) - renamed(rest);
    Size taps;
    if (r) {
      const Size count = floor_divide(extent_of(indices_[*r]) + step - 1, step);
      if (count != 1) taps = Size(solution_.summed.emplace_back(make_index(count, indices_[*r].name())));
      require(*r, modulo(gap, step) + taps * step);
    } else {
      solution_.conditions.push_back(-modulo(gap, step));
    }
    return require(*p, Size(boxes_[axis][0]) + floor_divide(gap, step) - taps);
  }

  bool has_box(std::size_t axis) const { return !boxes_[axis].empty(); }
  bool is_boxed(std::size_t k) const { return roles_[k] == Role::boxed; }

  IndexSolution finish() {
    const Values taps = std::move(solution_.summed);
    solution_.summed.clear();
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      if (roles_[k] == Role::free) sum_over(k);
      if (roles_[k] == Role::summed) solution_.summed.push_back(*solution_.old_indices[k].variable());
    }
    solution_.summed.insert(solution_.summed.end(), taps.begin(), taps.end());
    for (std::size_t axis = 0; axis < boxes_.size(); ++axis) {
      solution_.axes[axis].first = solution_.box.size();
      solution_.box.insert(solution_.box.end(), boxes_[axis].begin(), boxes_[axis].end());
    }
    return solution_;
  }

 private:
  enum class Role : std::uint8_t { free, boxed, solved, summed };

  std::int64_t constant_step(std::size_t axis, std::size_t k) const {
    return ir::constant_step(position_[axis], indices_[k]);
  }

  std::optional<std::size_t> best_index(std::size_t axis, bool (*suits)(std::int64_t)) const {
    std::optional<std::size_t> best;
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      if (roles_[k] != Role::free || !suits(constant_step(axis, k))) continue;
      const auto merit = [&](std::size_t j) {
        return estimate(extent_of(indices_[j])) * static_cast<double>(std::abs(constant_step(axis, j)));
      };
      if (!best || merit(k) > merit(*best)) best = k;
    }
    return best;
  }

  void assign(std::size_t k, const Size& value, Role role) {
    solution_.old_indices[k] = value;
    roles_[k] = role;
  }

  void sum_over(std::size_t k) {
    assign(k, Size(make_index(extent_of(indices_[k]), indices_[k].name())), Role::summed);
  }

  /// The indices that a solved one is expressed in cannot be solved for themselves.
  bool pin(const Size& rest) {
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      if (!rest.depends_on(indices_[k])) continue;
      if (roles_[k] == Role::solved) return false;
      if (roles_[k] == Role::free) sum_over(k);
    }
    return true;
  }

  bool require(std::size_t k, const Size& value) {
    assign(k, value, Role::solved);
    solution_.conditions.insert(solution_.conditions.end(), {value, extent_of(indices_[k]) - 1 - value});
    return true;
  }

  Size renamed(const Size& size) const {
    return size.substitute([&](const Value& value) {
      const auto found = std::ranges::find(indices_, value);
      return found == indices_.end() ? Size(value) : solution_.old_indices[found - indices_.begin()];
    });
  }

  const Values& indices_;
  const Sizes& position_;
  const Sizes& shape_;
  std::vector<Role> roles_;
  std::vector<Values> boxes_;  // of each axis
  IndexSolution solution_;
};

}  // namespace

std::optional<IndexSolution> solve_indices(const Values& indices, const Sizes& position, const Sizes& shape,
                                           const std::function<bool(const Size&, const Value&)>& depends,
                                           const std::function<bool(const Size&)>& is_data) {
  Solver solver(indices, position, shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_data(position[axis])) solver.keep_lone_index(axis);
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    bool is_settled = true;
    for (std::size_t k = 0; k < indices.size() && !solver.has_box(axis); ++k) {
      is_settled = is_settled && (solver.is_boxed(k) || !depends(position[axis], indices[k]));
    }
    if (!is_settled && (is_data(position[axis]) || !solver.solve_window(axis))) return std::nullopt;
  }
  return solver.finish();
}

}  // namespace tdl::ir
