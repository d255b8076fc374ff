#include "autodiff/activity.h"

#include <algorithm>
#include <unordered_map>

#include "autodiff/partials.h"
#include "ir/queries.h"

namespace tdl::autodiff {
namespace {

using ir::Kind;
using ir::Value;
using ir::Values;
using Edges = std::unordered_map<Value, Values>;

/// Which floats vary with which.
struct Dependences {
  Edges uses;
  Edges sources;

  void link(const Value& from, const Value& to) {
    if (!is_float(from.element()) || !is_float(to.element()) || from.is_floating()) return;
    uses[from].push_back(to);
    sources[to].push_back(from);
  }

  void link(std::span<const Value> from, std::span<const Value> to) {
    for (std::size_t k = 0; k < to.size(); ++k) link(from[k], to[k]);
  }

  void add(const ir::Region& region) {
    for (const ir::Op& op : region.operations) add(op);
  }

  void add(const ir::Op& op) {
    const Values results = results_of(op);
    switch (op->kind) {
      case Kind::stop_gradient: return;
      case Kind::effect:
        if (is_effect(*op, Effect::Kind::all_reduce)) link(op->operands, results);
        return;
      case Kind::add_to: return link(op->operands[1], op->operands[0]);
      case Kind::primitive:
        for (std::size_t k = 0; k < op->operands.size(); ++k) {
          if (has_partial(*op, k)) link(op->operands[k], results[0]);
        }
        return;
      case Kind::custom:
      case Kind::rule:
      case Kind::linear_rule:
        for (const Value& result : results) {
          for (const Value& input : joined(op->operands, free_values(op->regions[0]))) link(input, result);
        }
        return;
      case Kind::accumulate:
      case Kind::for_loop:
      case Kind::while_loop: {
        const auto carried = std::span(op->body().parameters).last(results.size());
        link(op->operands, carried);
        link(carried, results);
        if (op->kind != Kind::accumulate) link(op->body().results, carried);
        return add(op->body());
      }
      default:
        for (const Value& operand : op->operands) {
          if (results.size() == 1) link(operand, results[0]);
        }
        for (const ir::Region& region : op->regions) {
          link(region.results, results);
          add(region);
        }
    }
  }
};

std::unordered_set<Value> reachable(Values pending, const Edges& edges) {
  std::unordered_set<Value> reached;
  while (!pending.empty()) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (!is_float(value.element()) || !reached.insert(value).second) continue;
    if (const auto next = edges.find(value); next != edges.end()) {
      pending.insert(pending.end(), next->second.begin(), next->second.end());
    }
  }
  return reached;
}

bool is_sum(const ir::Operation& op) { return op.kind == Kind::reduce && op.reducer() == ir::Reducer::sum; }

/// Finds the products whose only use is to be summed. One that stands outside the region which adds it up is
/// not among them: it may be NaN although the sum has no terms, or the branch is not taken.
class SummedProducts {
 public:
  explicit SummedProducts(const ir::Region& region) {
    survey(region, false);
    while (!addends_.empty()) {
      const auto [value, adder] = addends_.back();
      addends_.pop_back();
      follow(value, adder);
    }
  }

  std::unordered_set<Value> found;

 private:
  void survey(const ir::Region& region, bool is_accumulating) {
    for (const Value& result : region.results) ++use_count_[result];
    for (const ir::Op& op : region.operations) {
      region_of_[op.get()] = &region;
      for (const Value& operand : op->operands) ++use_count_[operand];
      if (is_sum(*op)) addends_.emplace_back(op->body().results[0], &op->body());
      // A lone `x[i] += a * b` sums nothing.
      if (op->kind == Kind::add_to && is_accumulating) addends_.emplace_back(op->operands[1], &region);
      for (const ir::Region& inner : op->regions)
        survey(inner, is_accumulating || (op->kind == Kind::accumulate && is_nest(*op)));
    }
  }

  void follow(const Value& value, const ir::Region* adder) {
    const ir::Operation& op = *value.op();
    if (use_count_[value] != 1 || region_of_[&op] != adder) return;
    if (is_primitive(value, ir::Primitive::multiply)) found.insert(value);
    if (is_primitive(value, ir::Primitive::negate)) addends_.emplace_back(op.operands[0], adder);
    if (op.kind != Kind::if_else) return;
    for (const ir::Region& branch : op.regions)
      addends_.emplace_back(branch.results[value.position()], &branch);
  }

  std::unordered_map<Value, int> use_count_;
  std::unordered_map<const ir::Operation*, const ir::Region*> region_of_;
  std::vector<std::pair<Value, const ir::Region*>> addends_;
};

}  // namespace

Activity::Activity(const ir::Region& region, std::size_t result_count)
    : summed_(SummedProducts(region).found) {
  Dependences dependences;
  dependences.add(region);
  const Values outputs(region.results.begin(),
                       region.results.begin() + static_cast<std::ptrdiff_t>(result_count));
  const auto useful = reachable(outputs, dependences.sources);
  active_ = reachable(region.parameters, dependences.uses);
  std::erase_if(active_, [&](const Value& value) { return !useful.contains(value); });
}

bool Activity::touches(const ir::Op& op) const {
  const auto is_active_accumulator = [&](const Value& value) {
    return value.type().is_accumulator && is_active(value);
  };
  return std::ranges::any_of(results_of(op), [&](const Value& value) { return is_active(value); }) ||
         (op->adds_outside && std::ranges::any_of(op->free_values, is_active_accumulator));
}

bool has_float_sum(const ir::Region& region) {
  bool found = false;
  walk(region, [&](const ir::Op& op) {
    found = found || (is_sum(*op) && is_float(op->types[0].element)) ||
            (op->kind == Kind::add_to && is_float(op->operands[1].element()));
  });
  return found;
}

}  // namespace tdl::autodiff
