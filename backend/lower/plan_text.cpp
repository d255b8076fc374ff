#include "backend/lower/plan_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/plan/nests.h"
#include "base/text.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

std::string name_of(const ir::Operation& nest, const Values& indices) {
  const Values& all = nest.body().parameters;
  std::vector<std::string> names;
  for (const Value& index : indices) {
    names.push_back(index.name().empty() ? fmt::format("axis {}", std::ranges::find(all, index) - all.begin())
                                         : index.name());
  }
  return join(names, " and ");
}

std::string lanes_of(const ir::Operation& nest, const VectorPlan& plan) {
  if (!plan.vector_index) return "no lanes";
  return fmt::format("{} lanes along {}", plan.lanes,
                     name_of(nest, ir::joined(plan.merged_indices, {plan.vector_index})));
}

}  // namespace

std::string describe(const ir::Operation& nest, const NestPlan& plan) {
  const VectorPlan& vectors = plan.vectors;
  std::string text = describe(nest) + ": " + lanes_of(nest, vectors);
  if (vectors.rows > 1)
    text += fmt::format(", {} rows along {}", vectors.rows, name_of(nest, vectors.row_indices));
  if (vectors.transposes) text += ", transposed";
  if (!vectors.borders.empty()) text += ", borders peeled";
  if (plan.strip_length > 0) text += fmt::format(", strips of {}", plan.strip_length);
  const auto packed =
      std::ranges::count_if(nest.free_values, [](const Value& value) { return value.op()->is_layout(); });
  if (packed > 0) text += fmt::format(", {} packed", packed);
  text += fmt::format("; cost {:.1e}", vectors.cost);
  for (const auto& [index, reason] : vectors.declined)
    text += fmt::format("; not along {}, {}", name_of(nest, {index}), reason);
  return text;
}

void remark_on_inner_lanes(Frame& frame, const ir::Operation& inner, const VectorPlan& plan) {
  if (frame.plans != nullptr && plan.vector_index)
    frame.plans->remark("an inner loop has " + lanes_of(inner, plan));
}

}  // namespace tdl::schedule
