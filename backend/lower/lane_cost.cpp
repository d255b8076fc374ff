#include "backend/lower/lane_cost.h"
#include "backend/lower/runs.h"

namespace tdl::schedule {
namespace {

using ir::Kind;

Size without_bounds(const Size& size) {
  return size.substitute([](const Value& value) {
    return value.op()->kind == Kind::bound ? without_bounds(value.op()->sizes[0]) : Size(value);
  });
}

}  // namespace

bool is_access(const ir::Operation& operation) {
  return operation.kind == Kind::read || operation.kind == Kind::add_to;
}

Size position_of(const Frame& frame, const ir::Operation& access, std::size_t row) {
  Sizes index;
  for (const Size& size : access.sizes) index.push_back(frame.resolve(without_bounds(size), frame.rows[row]));
  const auto buffer = frame.buffers.find(access.operands[0]);
  return buffer == frame.buffers.end() ? Size(0) : buffer->second.at(index).offset;
}

int LaneCost::stride(const Size& position) const {
  if (!dependents_.include(position)) return 0;
  const Size vector(ir::make_index(ir::extent_of(index_)));
  const Value lane = ir::make_index(width_);
  const Size spread = position.substitute(index_, vector * width_ + Size(lane));
  return spread.coefficient_of(lane) == Size(1) && !dependents_.include(spread) ? 1 : 2;
}

double LaneCost::of(const ir::Region& region) {
  double cost = 0;
  for (const Op& op : region.operations) cost += of(*op);
  return cost;
}

bool LaneCost::is_shuffled_load(const Size& position) const {
  const Size step = position.coefficient_of(index_).value_or(0);
  return (step == 2 || step == -1) && !dependents_.include(position - Size(index_) * step);
}

double LaneCost::of(const ir::Operation& operation) {
  const bool adds_to_register =
      operation.kind == Kind::add_to && !frame_.buffers.contains(operation.operands[0]);
  if (is_access(operation) && !adds_to_register) {
    const Size position = position_of(frame_, operation);
    if (operation.kind == Kind::read && is_shuffled_load(position)) {
      varying_work += 3;
      return 3;
    }
    if (runs_but_for_edges(position, index_,
                           [&](const Value& value) { return dependents_.include(value); })) {
      constexpr double test_and_load = 8;
      gather_cost += width_;  // so that vectors are short, and few of them meet an edge
      varying_work += test_and_load;
      return test_and_load;
    }
    const int spacing = stride(position);
    gather_cost += spacing == 2 ? 2 * width_ : 0;
    varying_work += spacing;
    if (operation.kind == Kind::read) return spacing == 2 ? 2 * width_ : 1;
    return spacing == 0 ? horizontal_cost : spacing == 1 ? 2 : 4 * width_;
  }
  double cost = operation.regions.empty() ? ir::estimate_work(operation) : 0;
  if (dependents_.include(operation)) varying_work += cost;
  for (const ir::Region& region : operation.regions)
    cost += ir::estimate(ir::extents_of(region)) * (1 + of(region));
  return cost;
}

}  // namespace tdl::schedule
