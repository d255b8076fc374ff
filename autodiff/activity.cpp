#include "autodiff/activity.h"

#include <algorithm>
#include <unordered_map>

#include "autodiff/partials.h"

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
        for (const Value& result : results) {
          for (const Value& operand : op->operands) link(operand, result);
          for (const Value& capture : free_values(op->regions[0])) link(capture, result);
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

std::unordered_set<Value> summed_products(const ir::Region& region) {
  std::unordered_map<Value, int> use_count;
  Values addends;
  for (const Value& result : region.results) ++use_count[result];
  walk(region, [&](const ir::Op& op) {
    for (const Value& operand : op->operands) ++use_count[operand];
    for (const ir::Region& inner : op->regions) {
      for (const Value& result : inner.results) ++use_count[result];
    }
    if (is_sum(*op)) addends.push_back(op->body().results[0]);
    // A lone `x[i] += a * b` sums nothing.
    if (op->kind != Kind::accumulate || indices_of(op->body()).empty()) return;
    walk(op->body(), [&](const ir::Op& inner) {
      if (inner->kind == Kind::add_to) addends.push_back(inner->operands[1]);
    });
  });
  std::unordered_set<Value> summed;
  for (std::size_t next = 0; next < addends.size(); ++next) {
    Value value = addends[next];
    if (use_count[value] == 1 && value.op()->kind == Kind::if_else) {
      for (const ir::Region& branch : value.op()->regions)
        addends.push_back(branch.results[value.position()]);
    }
    if (use_count[value] == 1 && is_primitive(value, ir::Primitive::negate))
      value = Value(value.op()->operands[0]);
    if (use_count[value] == 1 && is_primitive(value, ir::Primitive::multiply)) summed.insert(value);
  }
  return summed;
}

}  // namespace

Activity::Activity(const ir::Region& region, std::size_t result_count) : summed_(summed_products(region)) {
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

void Activity::check_rule(const ir::Operation& custom) const {
  const auto refuse = [&](const std::string& role, const Value& value, const std::string& remedy) {
    const std::string what = value.name().empty() ? "a " + role : "the " + role + " `" + value.name() + "`";
    throw Error("cannot differentiate through " + what + ": this function's pullback leaves it out",
                custom.location, {{Note::Kind::help, remedy + ", or wrap it in `stop_gradient`", {}}});
  };
  for (std::size_t k = custom.body().results.size(); k < custom.operands.size(); ++k) {
    if (!is_active(custom.operands[k])) continue;
    refuse("parameter", custom.regions[0].parameters[k], "return its cotangent from the pullback too");
  }
  for (const Value& capture : free_values(custom.regions[0])) {
    if (is_active(capture)) refuse("captured value", capture, "make it a parameter with a cotangent");
  }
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
