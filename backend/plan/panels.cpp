#include "backend/plan/panels.h"

#include <algorithm>

#include "ir/analysis.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr double enough_tiles = 32;  // for threads to share evenly
constexpr double fewest_panels = 8;

/// The index of `nest` that picks the panel, if every use of `packed` is a read that goes by it.
std::optional<Value> index_over_panels(const Operation& nest, const Value& packed, std::int64_t width) {
  const Sizes& shape = packed.type().shape;
  for (const Value& index : nest.body().parameters) {
    if (shape[0] != floor_divide(extent_of(index) + width - 1, width)) continue;
    bool picks = std::ranges::count(nest.body().results, packed) == 0;
    walk(nest.body(), [&](const Op& op) {
      for (const Region& inner : op->regions) picks = picks && std::ranges::count(inner.results, packed) == 0;
      if (std::ranges::count(op->operands, packed) == 0) return;
      picks = picks && op->kind == Kind::read && op->sizes[0] == floor_divide(Size(index), width);
    });
    if (picks) return index;
  }
  return std::nullopt;
}

/// As many as stay in cache, and if it can be, a divisor of their count.
std::int64_t panels_in_tile(const Size& count, double panel_bytes, double cache) {
  const double wanted = std::min(cache / 2 / panel_bytes, std::max(estimate(count) / enough_tiles, 2.0));
  auto panels = std::max<std::int64_t>(static_cast<std::int64_t>(wanted), 1);
  while (panels > 2 && count.constant().value_or(0) % panels != 0) --panels;
  return panels;
}

}  // namespace

std::optional<Root> root_over_panels(const Op& nest, const std::vector<Step>& steps, const Region& region,
                                     const loops::Machine& machine) {
  if (nest->kind != Kind::map) return std::nullopt;
  const auto cache = static_cast<double>(machine.level2_bytes);
  for (const Value& packed : nest->free_values) {
    const Op& layout = packed.op();
    if (!layout->is_layout() || packed.type().rank() < 3) continue;
    const Sizes& shape = packed.type().shape;
    const double bytes = estimate_bytes(packed.type());
    const double panel_bytes = bytes / estimate(shape[0]);
    const std::int64_t width = shape.back().constant().value_or(0);
    if (width < 2 || bytes <= (is_constant(shape) ? 2 * cache : cache) || panel_bytes > cache ||
        estimate(shape[0]) < fewest_panels)
      continue;

    const auto stands_alone = [&](const Step& step) { return !step.root && step.operations[0] == layout; };
    const auto uses_it = [&](const Op& op) { return op->uses(packed); };
    if (std::ranges::none_of(steps, stands_alone) || std::ranges::count_if(region.operations, uses_it) != 1 ||
        std::ranges::count(region.results, packed) > 0) {
      continue;
    }
    if (const auto index = index_over_panels(*nest, packed, width)) {
      return Root{.members = {{.op = layout, .index = layout->body().parameters[0], .granule = width},
                              {.op = nest, .index = *index}},
                  .extent = extent_of(*index),
                  .tile = width * panels_in_tile(shape[0], panel_bytes, cache)};
    }
  }
  return std::nullopt;
}

}  // namespace tdl::schedule
