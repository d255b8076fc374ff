#include "autodiff/rules.h"

#include <algorithm>

#include "autodiff/seeds.h"
#include "ir/analysis.h"
#include "ir/linearity.h"

namespace tdl::autodiff {
namespace {

using ir::Builder;
using ir::Kind;
using ir::Linearity;
using ir::Op;
using ir::Region;
using ir::Value;
using ir::Values;

enum class Mode : std::uint8_t { reverse, forward };

Mode opposite(Mode mode) { return mode == Mode::reverse ? Mode::forward : Mode::reverse; }

Values floats_in(Values values) {
  std::erase_if(values, [](const Value& value) { return !is_float(value.element()); });
  return values;
}

bool iterates(const Region& rule) {
  return contains(rule, Kind::while_loop) || contains(rule, Kind::for_loop);
}

bool sums_over_processes(const Region& region) {
  bool found = false;
  walk(region, [&](const Op& op) { found = found || is_effect(*op, Effect::Kind::all_reduce); });
  return found;
}

/// Drops output, but unlike a repeat keeps assertions, such as that a solver converged.
class Silencer : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;
  Values rewrite(const Op& op) override {
    return op->kind == Kind::effect && op->types.empty() ? Values{} : clone(op);
  }
};

/// A copy with neither output nor assertions, to be run on seeds that the user never gave.
Region as_repeat(Builder& builder, const Region& region) {
  Primal primal(builder);
  const Primal::Repeat repeat(primal, true);
  return primal.clone_region(region);
}

LinearMap inlining(Builder& builder, const Region& region) {
  return
      [&builder, &region](const Values& seeds) { return ir::Rewriter(builder).inline_region(region, seeds); };
}

Values emit_rule(Builder& builder, Kind kind, const Values& seeds, const Region& rule,
                 const Region& transpose) {
  ir::Rewriter copy(builder);
  return builder.emit(
      {.kind = kind, .operands = seeds, .regions = {copy.clone_region(rule), copy.clone_region(transpose)}});
}

/// `rule(seeds)`, as an operation of its own unless its code can be trusted with further derivatives.
Values apply(Builder& builder, const Region& rule, const Values& seeds, const Region& transpose = {}) {
  if (linearity_of(rule) != Linearity::unknown || sums_over_processes(rule))
    return inlining(builder, rule)(seeds);
  return emit_rule(builder, Kind::rule, seeds, rule,
                   sums_over_processes(transpose) ? Region{} : as_repeat(builder, transpose));
}

/// `weights` pulled back through the code of `rule` at `point`, which for a linear rule is its transpose.
Values pull_back_at(Builder& builder, const Region& rule, const Values& point, const Values& weights) {
  const Values outputs = builder.vjp(joined(point, weights), as_repeat(builder, rule));
  return {outputs.end() - std::ssize(point), outputs.end()};
}

/// The rules of one `custom` operation, at the point where it stands.
class CustomRules {
 public:
  CustomRules(Primal& primal, const Activity& activity, const Op& custom)
      : primal_(primal), builder_(primal.builder), custom_(*custom), results_(results_of(custom)) {
    for (std::size_t k = 0; k < custom_.operands.size(); ++k) {
      if (activity.is_active(custom_.operands[k])) active_.push_back(k);
    }
    const Mode widest = reach(Mode::forward) > reach(Mode::reverse) ? Mode::forward : Mode::reverse;
    for (const std::size_t k : active_) {
      if (k < reach(widest)) continue;
      refuse(widest, "parameter", custom_.regions[0].parameters[k],
             widest == Mode::reverse ? "return its cotangent from the pullback too"
                                     : "take its tangent too, as in `pushforward(y, (da, db))`");
    }
    for (const Value& capture : free_values(custom_.regions[0])) {
      if (activity.is_active(capture))
        refuse(widest, "captured value", capture, "make it a parameter that the rule covers");
    }
  }

  Values active_operands() const {
    Values operands;
    for (const std::size_t k : active_) operands.push_back(custom_.operands[k]);
    return operands;
  }

  /// From the derivatives of the active operands to those of the float results, or in reverse mode back.
  Values derive(Mode mode, const Values& seeds) {
    const Region other = covers(opposite(mode)) ? linear_map(opposite(mode)) : Region{};
    if (covers(mode)) return apply(builder_, linear_map(mode), seeds, other);
    if (linearity_of(other) == Linearity::linear)
      return pull_back_at(builder_, other, zeros_like(builder_, other.parameters), seeds);
    if (sums_over_processes(other)) {
      throw Error("this mode needs a rule of its own: the function's " + name_of(opposite(mode)) +
                      " sums over processes, and is not plainly linear",
                  custom_.location,
                  {{Note::Kind::help, "give the function a `" + name_of(mode) + "` too", {}}});
    }
    const Region silent = Silencer(builder_).clone_region(other);
    return transpose_by_passes(
        builder_, [&](const Values& unit) { return apply(builder_, silent, unit); }, other.parameters, seeds);
  }

 private:
  static std::string name_of(Mode mode) { return mode == Mode::reverse ? "pullback" : "pushforward"; }
  const Region& rule(Mode mode) const { return custom_.regions[mode == Mode::reverse ? 1 : 2]; }

  std::size_t reach(Mode mode) const { return reach_of_rule(custom_, mode == Mode::reverse); }

  bool covers(Mode mode) const { return active_.back() < reach(mode); }

  [[noreturn]] void refuse(Mode mode, const std::string& role, const Value& value,
                           const std::string& remedy) const {
    const std::string what = value.name().empty() ? "a " + role : "the " + role + " `" + value.name() + "`";
    throw Error(
        "cannot differentiate through " + what + ": this function's " + name_of(mode) + " leaves it out",
        custom_.location, {{Note::Kind::help, remedy + ", or wrap it in `stop_gradient`", {}}});
  }

  /// The rule as a function of its seeds alone, between the active operands and the float results.
  Region linear_map(Mode mode) {
    const bool is_reverse = mode == Mode::reverse;
    Values arguments = primal_(joined(custom_.operands, results_));
    const Values given(rule(mode).parameters.begin() + std::ssize(arguments), rule(mode).parameters.end());
    Values seeds;
    builder_.open();
    for (std::size_t k = 0; k < given.size(); ++k) {
      const ir::Type type = primal_((is_reverse ? results_ : custom_.operands)[k].type());
      const bool is_seed = is_reverse ? is_float(type.element) : std::ranges::binary_search(active_, k);
      arguments.push_back(is_seed ? seeds.emplace_back(ir::make_parameter(type, given[k].name()))
                                  : builder_.zeros(type));
    }
    const Primal::Repeat first_run(primal_, false);
    const Values yielded = primal_.inline_region(rule(mode), arguments);
    Region map = builder_.close(is_reverse ? Values{} : floats_in(yielded));
    map.parameters = seeds;
    for (std::size_t k = 0; is_reverse && k < active_.size(); ++k) map.results.push_back(yielded[active_[k]]);
    return map;
  }

  Primal& primal_;
  Builder& builder_;
  const ir::Operation& custom_;
  const Values results_;
  std::vector<std::size_t> active_;  // the positions of the active operands
};

/// One `linear_rule` operation, at the point where it stands.
class LinearRule {
 public:
  LinearRule(Primal& primal, const Activity& activity, const Op& op)
      : captures(free_values(op->regions[0])), primal_(primal), builder_(primal.builder), op_(*op) {
    const auto is_active = std::bind_front(&Activity::is_active, &activity);
    has_active_seed = std::ranges::any_of(op->operands, is_active);
    std::erase_if(captures, std::not_fn(is_active));
  }

  Values applied(const Values& seeds) {
    return emit_rule(builder_, Kind::linear_rule, seeds, region(0), region(1));
  }

  Values transposed(const Values& weights) {
    const Region rule = region(0);
    if (!op_.regions[1].results.empty())
      return emit_rule(builder_, Kind::linear_rule, weights, region(1), rule);
    // Branches are exact at a generic seed. An iteration's error is small there, but its slope need not be.
    if (!iterates(rule))
      return pull_back_at(builder_, rule, generic_like(builder_, rule.parameters), weights);
    return transpose_by_passes(
        builder_, [&](const Values& unit) { return applied(unit); }, rule.parameters, weights);
  }

  /// Its results as a function of the active captures.
  Region of_captures() {
    const Values parameters = parameters_like(primal_(captures));
    ir::Rewriter rewriter(builder_);
    rewriter.bind(op_.free_values, primal_(op_.free_values));
    rewriter.bind(captures, parameters);
    builder_.open(parameters);
    const auto rule = [&](const Values& seeds) { return rewriter.inline_region(op_.regions[0], seeds); };
    return builder_.close(shifted(builder_, rule, primal_(op_.operands)));
  }

  Values captures;  // the active ones
  bool has_active_seed = false;

 private:
  Region region(std::size_t which) { return primal_.clone_region(op_.regions[which]); }

  Primal& primal_;
  Builder& builder_;
  const ir::Operation& op_;
};

class Exposer : public ir::Rewriter {
 public:
  Exposer(Builder& target, const Region& region, std::size_t result_count)
      : Rewriter(target), activity_(region, result_count) {}

  Values rewrite(const Op& op) override {
    if (op->kind != Kind::rule || !activity_.touches(op)) return clone(op);
    has_changed = true;
    const Values seeds = (*this)(op->operands);
    // This run has the rule's effects. Its seeds are its own, so that the branch below is not merged with it.
    Values constants;
    for (const Value& seed : seeds) constants.push_back(builder.wrap(Kind::stop_gradient, seed));
    const Region rule = clone_region(op->regions[0]);
    const Region repeat = as_repeat(builder, rule);
    const Value is_linear = acts_linearly(builder, inlining(builder, repeat), constants,
                                          inlining(builder, rule)(constants), iterates(rule));
    builder.open();
    const Region transpose =
        op->regions[1].results.empty() ? Region{} : normalised(builder, clone_region(op->regions[1]));
    Region linear =
        builder.close(emit_rule(builder, Kind::linear_rule, seeds, normalised(builder, repeat), transpose));
    builder.open();
    Region as_written = builder.close(inlining(builder, repeat)(seeds));
    return builder.if_else(is_linear, std::move(linear), std::move(as_written));
  }

  bool has_changed = false;

 private:
  Activity activity_;
};

}  // namespace

std::size_t reach_of_rule(const ir::Operation& custom, bool is_reverse) {
  const Region& rule = custom.regions[is_reverse ? 1 : 2];
  if (is_reverse || rule.parameters.empty()) return rule.results.size();
  return rule.parameters.size() - custom.operands.size() - custom.types.size();
}

Region expose_rules(Builder& builder, Region region, std::size_t result_count) {
  // The code as written may use further rules.
  while (contains(region, Kind::rule)) {
    Exposer exposer(builder, region, result_count);
    Region exposed = exposer.clone_region(region);
    if (!exposer.has_changed) break;
    region = std::move(exposed);
  }
  return region;
}

Values push_through_rule(Primal& primal, const Activity& activity, const Op& op,
                         const std::function<Value(const Value&)>& tangent_of) {
  Builder& builder = primal.builder;
  const auto tangents_of = [&](Values values) {
    std::ranges::transform(values, values.begin(), tangent_of);
    return values;
  };
  if (op->kind == Kind::custom) {
    CustomRules rules(primal, activity, op);
    const Values pushed = rules.derive(Mode::forward, tangents_of(rules.active_operands()));
    auto next = pushed.begin();
    Values tangents;
    for (const ir::Type& type : op->types) tangents.push_back(is_float(type.element) ? *next++ : Value());
    return tangents;
  }
  LinearRule rule(primal, activity, op);
  Values tangents = rule.has_active_seed ? rule.applied(tangents_of(op->operands))
                                         : zeros_like(builder, primal(results_of(op)));
  if (rule.captures.empty()) return tangents;
  const Values operands = joined(primal(rule.captures), tangents_of(rule.captures));
  const Values outputs = builder.jvp(operands, rule.of_captures());
  return combined(builder, tangents, ir::Primitive::add,
                  {outputs.end() - std::ssize(tangents), outputs.end()});
}

void pull_through_rule(Primal& primal, const Activity& activity, const Op& op, const Values& seeds,
                       Cotangents& cotangents) {
  Values weights;
  for (std::size_t k = 0; k < seeds.size(); ++k) {
    if (is_float(op->types[k].element)) weights.push_back(cotangents.or_zeros(seeds[k], Value(op, k)));
  }
  if (op->kind == Kind::custom) {
    CustomRules rules(primal, activity, op);
    return cotangents.add(rules.active_operands(), rules.derive(Mode::reverse, weights));
  }
  LinearRule rule(primal, activity, op);
  const Values of_seeds = rule.has_active_seed ? rule.transposed(weights) : Values{};
  if (!rule.captures.empty())
    cotangents.add(rule.captures,
                   pull_back_at(primal.builder, rule.of_captures(), primal(rule.captures), weights));
  cotangents.add(op->operands, of_seeds);
}

}  // namespace tdl::autodiff
