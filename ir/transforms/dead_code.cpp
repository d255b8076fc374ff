#include <algorithm>
#include <unordered_set>

#include "ir/rewriter.h"
#include "ir/transforms/simplify.h"

namespace tdl::ir {
namespace {

/// Whether the operation's results can be dropped one by one.
bool is_separable(Kind kind) {
  return kind == Kind::map || kind == Kind::reduce || kind == Kind::accumulate || kind == Kind::for_loop ||
         kind == Kind::while_loop || kind == Kind::if_else;
}

/// Finds what the results, checks and effects of a function need.
class Liveness {
 public:
  explicit Liveness(const Region& body) {
    survey(body, nullptr);
    need(body.results);
    while (!pending_.empty()) {
      const Value value = std::move(pending_.back());
      pending_.pop_back();
      propagate(value);
    }
  }

  bool is_live(const Value& value) const { return live_.contains(value); }
  bool is_kept(const Op& op) const { return kept_.contains(op.get()); }

  bool everything_is_live(const Region& body) const {
    bool all = true;
    walk(body, [&](const Op& op) {
      all = all && is_kept(op) &&
            (!is_separable(op->kind) ||
             std::ranges::all_of(results_of(op), [&](auto& v) { return is_live(v); }));
    });
    return all;
  }

 private:
  void survey(const Region& region, const Op& parent) {
    for (const Op& op : region.operations) {
      parent_[op.get()] = parent;
      if (op->kind == Kind::add_to) additions_[op->operands[0]].push_back(op);
      if (op->kind == Kind::check || op->kind == Kind::effect) keep(op);
      for (const Region& inner : op->regions) {
        if (is_separable(op->kind)) {
          const std::size_t first = indices_of(inner).size();
          for (std::size_t k = first; k < inner.parameters.size(); ++k) {
            carried_[inner.parameters[k]] = Value(op, k - first);
          }
        }
        survey(inner, op);
      }
    }
  }

  void need(const Value& value) {
    for_each_value(value, [&](const Value& inner) {
      if (live_.insert(inner).second) pending_.push_back(inner);
    });
  }
  void need(const Values& values) {
    for (const Value& value : values) need(value);
  }
  void need(const Sizes& sizes) {
    for (const Size& size : sizes) size.for_each_value([&](const Value& value) { need(value); });
  }

  void keep(const Op& op) {
    if (!op || !kept_.insert(op.get()).second) return;
    keep(parent_[op.get()]);
    need(op->sizes);
    for (const Region& region : op->regions) need(extents_of(region));
    if (op->kind == Kind::while_loop) need(op->regions[0].results);
    if (op->kind == Kind::if_else || !is_separable(op->kind)) need(op->operands);
    if (is_separable(op->kind)) return;
    need(results_of(op));
    for (const Region& region : op->regions) need(region.results);
  }

  void propagate(const Value& value) {
    need(value.type().shape);
    if (const auto carried = carried_.find(value); carried != carried_.end()) need(carried->second);
    if (const auto additions = additions_.find(value); additions != additions_.end()) {
      for (const Op& addition : additions->second) keep(addition);
    }
    const Op& op = value.op();
    if (!parent_.contains(op.get())) return;
    keep(op);
    if (!is_separable(op->kind)) return;
    const std::size_t position = value.position();
    if (!consumed_operands(*op).empty()) need(op->operands[position]);
    if (op->kind == Kind::if_else) need(op->regions[0].results[position]);
    const Region& body = op->body();
    need(op->kind == Kind::accumulate ? body.parameters[indices_of(body).size() + position]
                                      : body.results[position]);
  }

  std::unordered_map<const Operation*, Op> parent_;
  std::unordered_map<Value, Value> carried_;  // from a loop's parameter to the matching result
  std::unordered_map<Value, std::vector<Op>> additions_;
  std::unordered_set<const Operation*> kept_;
  std::unordered_set<Value> live_;
  Values pending_;
};

class Sweeper : public Rewriter {
 public:
  Sweeper(Builder& target, const Liveness& liveness) : Rewriter(target), liveness_(liveness) {}

  Values rewrite(const Op& op) override {
    Values results(op->types.size());
    if (!liveness_.is_kept(op)) return results;
    std::vector<std::size_t> live;
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (liveness_.is_live(Value(op, k))) live.push_back(k);
    }
    if (live.size() == results.size()) return clone(op);

    // Only `clone` sees this operation, so its derived fields are not needed.
    const auto narrowed = std::make_shared<Operation>(*op);
    const auto narrow = [&](Values& values) {
      const std::size_t first = values.size() - results.size();
      Values kept(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(first));
      for (const std::size_t k : live) kept.push_back(values[first + k]);
      values = std::move(kept);
    };
    if (op->kind == Kind::reduce) {  // only its checks are wanted
      narrowed->kind = Kind::accumulate;
      narrowed->attribute = {};
    }
    const bool carries = !consumed_operands(*op).empty();
    if (carries) narrow(narrowed->operands);
    for (Region& region : narrowed->regions) {
      if (carries) narrow(region.parameters);
      const bool is_condition = op->kind == Kind::while_loop && &region != &narrowed->body();
      if (op->kind != Kind::accumulate && !is_condition) narrow(region.results);
    }
    const Values kept = clone(narrowed);
    for (std::size_t k = 0; k < live.size(); ++k) results[live[k]] = kept[k];
    return results;
  }

 private:
  const Liveness& liveness_;
};

}  // namespace

Function remove_dead_code(const Function& function) {
  // Rebuilding folds, which can leave more dead code.
  Function current = function;
  for (int round = 0; round < 4; ++round) {
    const Liveness liveness(current.body);
    if (liveness.everything_is_live(current.body)) break;
    Builder builder;
    current = Sweeper(builder, liveness).run(current);
  }
  return current;
}

}  // namespace tdl::ir
