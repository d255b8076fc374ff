#include "autodiff/differentiate.h"

#include <algorithm>
#include <utility>

#include "autodiff/dependence.h"
#include "autodiff/forward.h"
#include "autodiff/high_orders.h"
#include "autodiff/prepare.h"
#include "autodiff/reverse.h"
#include "autodiff/rules.h"
#include "autodiff/small_steps.h"
#include "autodiff/stopped_tensors.h"
#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/transforms/short_trips.h"
#include "ir/transforms/simplify.h"

namespace tdl::autodiff {
namespace {

using ir::Kind;

// Each order can multiply a program's size. The limit applies only where a further order remains.
constexpr std::size_t least_size_limit = 20'000;
constexpr std::size_t greatest_growth = 100;

std::size_t size_of(const ir::Function& function) {
  std::size_t size = 0;
  for (const ir::Op& op : function.body.operations) size += op->weight;
  return size;
}

bool is_derivative(const ir::Operation& op) { return op.kind == Kind::vjp || op.kind == Kind::jvp; }

bool is_marker(const ir::Operation& op) { return op.kind >= Kind::custom && op.kind <= Kind::linear_rule; }

bool holds(const ir::Region& region, bool (*test)(const ir::Operation&)) {
  bool found = false;
  walk(region, [&](const ir::Op& op) { found = found || test(*op); });
  return found;
}

class InnermostExpander : public ir::Rewriter {
 public:
  InnermostExpander(ir::Builder& target, int& labels) : Rewriter(target), labels_(labels) {}

  ir::Values rewrite(const ir::Op& op) override {
    if (is_inside_ && is_effect(*op, Effect::Kind::all_reduce)) return labelled(*op);
    if (auto results = is_inside_ ? without_whole_operands(*this, op) : std::nullopt)
      return std::move(*results);
    if (op->kind == Kind::map) note_passes(*op);
    if (!is_derivative(*op) || holds(op->body(), is_derivative)) return clone(op);
    is_inside_ = true;
    const ir::Region body = stop_by_element(builder, clone_region(op->body()));
    is_inside_ = false;
    const ir::Values operands = (*this)(op->operands);
    if (pushes_reaches(*op)) return push_reaches(builder, body, operands);
    const bool is_forward = op->kind == Kind::jvp;
    const std::size_t seeded = is_forward ? body.results.size() : operands.size() - body.parameters.size();
    const ir::Region prepared = prepare(builder, expose_rules(builder, body, seeded), seeded);
    return is_forward ? forward_mode(builder, prepared, operands, passes_.contains(op.get()))
                      : reverse_mode(builder, prepared, operands);
  }

 private:
  /// Which sums a derivative adds or repeats depends on the code around each, so two that stand in different
  /// branches must not be paired.
  ir::Values labelled(const ir::Operation& all_reduce) {
    Effect effect{Effect::Kind::all_reduce, std::vector<Structure>(all_reduce.operands.size())};
    effect.arguments.push_back({Structure::Kind::text, std::to_string(++labels_)});
    return builder.effect(std::move(effect), (*this)(all_reduce.operands));
  }

  /// Finds the `jvp`s in a map that are all taken at one point. Two such passes do not pay for a third.
  void note_passes(const ir::Operation& map) {
    if (estimate(extents_of(map.body())) <= 2) return;
    for (const ir::Op& op : map.body().operations) {
      if (op->kind != Kind::jvp) continue;
      const auto first_tangent = op->operands.begin() + std::ssize(op->body().parameters);
      const ir::Values point = joined({op->operands.begin(), first_tangent}, free_values(op->body()));
      const auto is_outer = [&](const ir::Value& value) { return value.constant() || map.uses(value); };
      if (std::ranges::all_of(point, is_outer)) passes_.insert(op.get());
    }
  }

  std::unordered_set<const ir::Operation*> passes_;
  int& labels_;
  bool is_inside_ = false;
};

/// Drops the rules that no derivative can use, so that the derivatives inside them are never expanded.
class IdleRuleRemover : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  ir::Values rewrite(const ir::Op& op) override {
    const bool has_rules = op->kind == Kind::custom || op->kind == Kind::linear_rule;
    if (has_rules && around_.empty()) return inline_region(op->regions[0], (*this)(op->operands));
    if (op->kind == Kind::custom) return with_needed_rules(*op);
    if (!is_derivative(*op)) return clone(op);
    around_.push_back(op->kind);
    ir::Values results = clone(op);
    around_.pop_back();
    return results;
  }

 private:
  /// No derivative enters the function's body, and a first one takes its own rule just as it is.
  ir::Values with_needed_rules(const ir::Operation& custom) {
    const std::vector<Kind> around = std::exchange(around_, {});
    const bool is_reverse = around[0] == Kind::vjp;
    const bool needs_one =
        around.size() == 1 && reach_of_rule(custom, is_reverse) >= reach_of_rule(custom, !is_reverse);
    ir::Region body = clone_region(custom.regions[0]);
    if (!needs_one) around_ = around;
    ir::Region pullback = needs_one && !is_reverse ? ir::Region() : clone_region(custom.regions[1]);
    ir::Region pushforward = needs_one && is_reverse ? ir::Region() : clone_region(custom.regions[2]);
    around_ = around;
    return builder.custom((*this)(custom.operands), std::move(body), std::move(pullback),
                          std::move(pushforward));
  }

  std::vector<Kind> around_;  // the derivatives
};

class MarkerRemover : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  ir::Values rewrite(const ir::Op& op) override {
    if (!is_marker(*op)) return clone(op);
    const ir::Values operands = (*this)(op->operands);
    return op->regions.empty() ? operands : inline_region(op->regions[0], operands);
  }
};

}  // namespace

ir::Function drop_idle_rules(const ir::Function& function) {
  ir::Builder builder;
  return holds(function.body, is_marker) ? IdleRuleRemover(builder).run(function) : function;
}

ir::Function differentiate(const ir::Function& function,
                           const std::function<ir::Function(const ir::Function&)>& tidy) {
  if (!holds(function.body, is_derivative) && !holds(function.body, is_marker)) return function;
  ir::Builder builder;
  ir::Function current = push_high_orders(drop_idle_rules(function));
  int labels = 0;
  const std::size_t limit = least_size_limit + greatest_growth * size_of(function);
  while (holds(current.body, is_derivative)) {
    if (size_of(current) > limit) {
      throw Error("these derivatives nest too deeply: written out, they pass the limit of " +
                      std::to_string(limit) + " operations",
                  function.location);
    }
    current = ir::remove_dead_code(
        InnermostExpander(builder, labels).run(ir::shorten_trips(ir::simplify(current))));
    if (tidy && contains(current.body, Kind::stack)) current = tidy(ir::simplify(current));
  }
  if (holds(current.body, is_marker)) current = MarkerRemover(builder).run(current);
  return ir::shorten_trips(ir::simplify(current));
}

}  // namespace tdl::autodiff
