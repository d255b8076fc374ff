#include "autodiff/small_steps.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/transforms/few_elements.h"

namespace tdl::autodiff {
namespace {

using namespace ir;

/// Whether it yields a tensor that is larger than it could have made.
bool only_updates(const Region& body) {
  bool has_fixed_work = true;
  walk(body, [&](const Op& op) {
    has_fixed_work = has_fixed_work && op->kind != Kind::while_loop &&
                     (op->regions.empty() || is_constant(extents_of(op->regions[0])));
  });
  return contains(body, Kind::update) && std::ranges::any_of(body.results, [&](const Value& result) {
           const Sizes& shape = result.type().shape;
           return is_small_part({}, shape) &&
                  ((has_fixed_work && !is_constant(shape)) || estimate_work(body) < estimate(shape));
         });
}

/// Emits a pullback in which some operations have been done already.
class Remainder : public Rewriter {
 public:
  explicit Remainder(const Rewriter& outer) : Rewriter(outer) {}

  Values rewrite(const Op& op) override { return done.contains(op) ? done.at(op) : clone(op); }

  std::unordered_map<Op, Values> done;
};

Values with_early_reads(Rewriter& rewriter, const Op& custom) {
  Builder& builder = rewriter.builder;
  const Region& pullback = custom->regions[1];
  const Values operands = rewriter(custom->operands);
  // This call's rules serve the derivatives of those reads, at a higher order.
  const Values results = rewriter.clone(custom);
  const Values point = joined(operands, results);
  const auto first_seed = pullback.parameters.begin() + std::ssize(point);
  const Dependents of_seeds(pullback, {first_seed, pullback.parameters.end()});

  Rewriter early(rewriter);
  early.bind({pullback.parameters.begin(), first_seed}, point);
  Remainder remainder(rewriter);
  for (const Op& op : pullback.operations) {
    if (!op->is_pure()) break;
    if (of_seeds.include(*op)) continue;
    early.visit(op);
    const auto is_part_of = [&](const Value& whole) {
      return op->types.size() == 1 && is_small_part(op->types[0].shape, whole.type().shape);
    };
    if (std::ranges::any_of(op->free_values, is_part_of)) remainder.done[op] = early(results_of(op));
  }
  if (remainder.done.empty()) return results;

  Region body{.parameters = rewriter.renew(custom->regions[0].parameters)};
  for (const Value& result : results) body.results.push_back(builder.wrap(Kind::stop_gradient, result));
  return builder.custom(operands, std::move(body), remainder.clone_region(pullback),
                        rewriter.clone_region(custom->regions[2]));
}

}  // namespace

std::optional<Values> without_whole_operands(Rewriter& rewriter, const Op& op) {
  if ((op->kind != Kind::checkpoint && op->kind != Kind::custom) || !only_updates(op->regions[0]))
    return std::nullopt;
  if (op->kind == Kind::checkpoint) return rewriter.inline_region(op->body(), {});
  // The second call would hide an active capture, which is an error.
  const bool captures =
      std::ranges::any_of(free_values(op->regions[0]), [](const Value& v) { return is_float(v.element()); });
  if (op->regions[1].parameters.empty() || captures) return std::nullopt;
  return with_early_reads(rewriter, op);
}

}  // namespace tdl::autodiff
