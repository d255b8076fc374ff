#include "ir/transforms/invariants.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/prover.h"
#include "ir/transforms/simplify.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

/// In additions. Less is not worth a test and a variable.
constexpr double least_work = 64;
constexpr double least_element_work = 8;
/// Each takes one invariant out of each loop.
constexpr int most_rounds = 64;

bool repeats(const Operation& op) { return is_nest(op) || is_loop(op); }

bool is_guard(const Op& op) {
  Sizes facts;
  if (op->kind == Kind::check) collect_facts(op->operands[0], true, facts);
  return !facts.empty();
}

/// Whether an `if` clears its own condition, as the one round a carried invariant does.
bool runs_once(const Operation& choice) {
  return !choice.types.empty() && choice.regions[1].results.back() == choice.operands[0] &&
         choice.regions[0].results.back() == boolean(false);
}

/// Invariant operations that a trip reaches together, with the way down to the first.
struct Invariant {
  struct Level {
    const Region* region;
    Op next;  // the `if` that holds the next level, or at last the invariant
  };
  std::vector<Level> path;
  std::vector<Op> targets;
  std::vector<Op> needs;  // those, and the invariants in the loop that they take, in order

  const Op& op() const { return path.back().next; }
};

/// Finds the last costly invariants in a region of a loop, which take with them those that they are made
/// from.
class Finder {
 public:
  explicit Finder(const Region& region) {
    for (const Value& parameter : region.parameters) varying_.insert(parameter.op().get());
    walk(region, [&](const Op& op) {
      for (const Value& tensor : consumed_operands(*op)) {
        if (!tensor.is_scalar()) overwritten_.insert(tensor.op().get());
      }
    });
    search(region);
    keep_needs();
  }

  Invariant found;  // with no path if there is none

 private:
  bool is_worth_it(const Operation& op) const {
    const auto is_known = [&](const Size& size) {
      return !any_value(size, [&](const Value& value) {
        return std::ranges::count(seen_, value.op()) > 0;
      }) && proves_non_negative(size);
    };
    // What is light ends as a map that is computed where it is read.
    const auto is_light = [&] {
      const bool is_elementwise =
          op.kind == Kind::map || (op.kind == Kind::accumulate && !contains(op.body(), Kind::read));
      return is_elementwise && estimate_work(op.body()) < least_element_work;
    };
    return !op.regions.empty() && !op.types.empty() && !is_light() && !overwritten_.contains(&op) &&
           estimate_work(op) >= least_work && std::ranges::all_of(op.types, [&](const Type& type) {
             return std::ranges::all_of(type.shape, is_known);
           });
  }

  void search(const Region& region) {
    const std::size_t outer_count = seen_.size();
    bool is_parted = true;  // from the targets so far
    for (const Op& op : region.operations) {
      const bool varies = op->has_effect || op->adds_outside || op->kind == Kind::barrier ||
                          std::ranges::any_of(op->free_values, [&](const Value& value) {
                            return varying_.contains(value.op().get());
                          });
      path_.push_back({&region, op});
      if (varies && (op->has_effect || is_guard(op))) is_parted = true;
      if (!varies && is_worth_it(*op)) {
        if (std::exchange(is_parted, false) || found.path.back().region != &region) found = {path_};
        found.targets.push_back(op);
        found.needs = joined(seen_, {op});
      }
      if (varies && op->kind == Kind::if_else && !runs_once(*op)) {
        for (const Region& branch : op->regions) search(branch);
      }
      path_.pop_back();
      if (varies) {
        varying_.insert(op.get());
      } else {
        seen_.push_back(op);
      }
    }
    seen_.resize(outer_count);
  }

  void keep_needs() {
    std::vector<Op> needs;
    std::unordered_set<const Operation*> wanted;
    for (const Op& target : found.targets) wanted.insert(target.get());
    for (auto op = found.needs.rbegin(); op != found.needs.rend(); ++op) {
      if (!wanted.contains(op->get()) && !is_guard(*op)) continue;
      needs.push_back(*op);
      for (const Value& value : (*op)->free_values) wanted.insert(value.op().get());
    }
    found.needs.assign(needs.rbegin(), needs.rend());
  }

  std::unordered_set<const Operation*> varying_;
  std::unordered_set<const Operation*> overwritten_;  // and so would be copied on each trip instead
  std::vector<Op> seen_;                              // the invariants in scope
  std::vector<Invariant::Level> path_;
};

/// For each level, what decides whether a trip gets past it: the checks that come first, and the condition.
std::vector<std::vector<Op>> gates_of(const Invariant& invariant) {
  std::vector<std::vector<Op>> gates(invariant.path.size());
  Values wanted;
  for (std::size_t level = gates.size(); level-- > 0;) {
    const auto& [region, next] = invariant.path[level];
    const Region before{
        .operations = {region->operations.begin(), std::ranges::find(region->operations, next)}};
    if (next != invariant.op()) wanted.push_back(next->operands[0]);
    for (const Op& op : before.operations) {
      if (is_guard(op)) wanted = joined(wanted, op->free_values);
    }
    const std::vector<Op> needed = slice_for(before, wanted);
    for (const Op& op : before.operations) {
      if (!is_guard(op) && std::ranges::count(needed, op) == 0) continue;
      gates[level].push_back(op);
      wanted = joined(wanted, op->free_values);
    }
  }
  return gates;
}

/// Emits one loop again, without one of its invariants.
class Extractor : public Rewriter {
 public:
  Extractor(const Rewriter& outer, const Op& loop, const Invariant& invariant)
      : Rewriter(outer), loop_(loop), invariant_(invariant), gates_(gates_of(invariant)) {
    for (const Op& target : invariant.targets) results_ = joined(results_, results_of(target));
    values_.resize(results_.size());
  }

  std::optional<Values> extract() {
    const bool is_in_condition = invariant_.path[0].region != &loop_->body();
    if (is_in_condition && invariant_.path.size() > 1) return with_test_in_body();
    if (const Value is_reached = is_in_condition ? boolean(true) : reached()) {
      build_if(builder, is_reached, variables(), [&](bool holds) { holds ? compute() : make_zeros(); });
      return clone(loop_);
    }
    if (!is_loop(*loop_)) return std::nullopt;
    make_zeros();
    is_missing_ = boolean(true);
    return carrying(*loop_);
  }

  Values rewrite(const Op& op) override {
    if (std::ranges::count(invariant_.targets, op) == 0) {
      const bool is_on_path = std::ranges::count(invariant_.path, op, &Invariant::Level::next) > 0;
      return is_missing_ && is_on_path ? carrying(*op) : clone(op);
    }
    if (is_missing_ && op == invariant_.op()) {
      build_if(builder, Value(is_missing_), variables(), [&](bool holds) {
        if (!holds) return;
        compute();
        is_missing_ = boolean(false);
      });
    }
    const auto first = values_.begin() + (std::ranges::find(results_, Value(op)) - results_.begin());
    return {first, first + std::ssize(op->types)};
  }

 private:
  Variables variables() {
    Variables all;
    for (Value& value : values_) all.push_back(&value);
    if (is_missing_) all.push_back(&is_missing_);
    return all;
  }

  /// The `while`, carrying the result of its test, so that a later round finds the invariant in its body.
  Values with_test_in_body() {
    const auto with_test = [&](const Values& state) {
      return joined(state, Rewriter(*this).inline_region(loop_->regions[0], state));
    };
    const Values initial = with_test((*this)(loop_->operands));
    const auto open = [&] {
      Values parameters = joined(renew(loop_->body().parameters), {make_parameter(initial.back().type())});
      builder.open(parameters);
      return parameters;
    };
    builder.consume(initial);
    Region test = builder.close({open().back()});
    Values state = open();
    state.pop_back();
    const Values next = with_test(Rewriter(*this).inline_region(loop_->body(), state));
    Values results = builder.while_loop(initial, std::move(test), builder.close(next));
    results.pop_back();
    return results;
  }

  Values carrying(const Operation& op) {
    return rebuild_carrying(*this, op, variables(), std::bind_front(&Rewriter::inline_region, this));
  }

  void make_zeros() {
    for (std::size_t k = 0; k < values_.size(); ++k) values_[k] = builder.zeros((*this)(results_[k].type()));
  }

  void compute() {
    Rewriter copy(*this);
    for (const Op& op : invariant_.needs) copy.visit(op);
    std::ranges::copy(copy(results_), values_.begin());
  }

  /// Whether some trip reaches the invariant; empty if that cannot be told beforehand.
  Value reached() {
    const Region& body = loop_->body();
    const Values indices = indices_of(body);
    const Dependents of_carried(body, {body.parameters.begin() + std::ssize(indices), body.parameters.end()});
    for (std::size_t level = 0; level < gates_.size(); ++level) {
      const Op& next = invariant_.path[level].next;
      const auto must_wait = [&](const Op& gate) { return of_carried.include(*gate) || gate->adds_outside; };
      if ((next != invariant_.op() && of_carried.include(next->operands[0])) ||
          std::ranges::any_of(gates_[level], must_wait))
        return {};
    }
    // An error must not overtake what the loop prints.
    if (loop_->has_effect) return {};
    Rewriter copy(*this);
    const bool is_gated = gates_.size() > 1 || !gates_[0].empty();
    if (loop_->kind == Kind::while_loop)
      return is_gated ? Value() : copy.inline_region(loop_->regions[0], copy(loop_->operands))[0];
    if (!is_gated) {
      Sizes beyond_one;
      for (const Size& extent : copy(extents_of(body))) beyond_one.push_back(wrapped(extent) - 1);
      return builder.all_non_negative(beyond_one);
    }
    builder.open(copy.renew(indices));
    const Value passes = passes_from(copy, 0);
    return builder.reduce(Reducer::maximum, builder.close({passes}));
  }

  Value passes_from(Rewriter& copy, std::size_t level) {
    for (const Op& gate : gates_[level]) copy.visit(gate);
    if (level + 1 == gates_.size()) return boolean(true);
    const Operation& choice = *invariant_.path[level].next;
    const bool is_first = invariant_.path[level + 1].region == choice.regions.data();
    Value passes;
    build_if(builder, copy(choice.operands[0]), {&passes},
             [&](bool holds) { passes = holds == is_first ? passes_from(copy, level + 1) : boolean(false); });
    return passes;
  }

  const Op& loop_;
  const Invariant& invariant_;
  std::vector<std::vector<Op>> gates_;
  Values results_;    // of the targets
  Values values_;     // that stand for those
  Value is_missing_;  // set if the loop carries them
};

std::optional<Invariant> find_invariant(const Operation& loop) {
  for (const Region& region : repeats(loop) ? std::span(loop.regions) : std::span<const Region>()) {
    if (const Finder finder(region); !finder.found.path.empty()) return finder.found;
  }
  return std::nullopt;
}

class Hoister : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    const auto invariant = find_invariant(*op);
    const auto results = invariant ? Extractor(*this, op, *invariant).extract() : std::nullopt;
    has_moved = has_moved || results;
    return results ? *results : clone(op);
  }

  bool has_moved = false;
};

/// Moves into the branch that runs once the maps that were too light to be invariants of their own.
class Sinker : public Rewriter {
 public:
  Sinker(Builder& target, const Region& body) : Rewriter(target) { find_homes(body, {}); }

  Values rewrite(const Op& op) override {
    if (sunk_.contains(op.get())) return Values(op->types.size());
    const auto guests = guests_.find(op.get());
    if (guests == guests_.end()) return clone(op);
    Values results(op->types.size());
    Variables variables;
    for (Value& result : results) variables.push_back(&result);
    build_if(builder, (*this)(op->operands[0]), variables, [&](bool holds) {
      for (const Op& guest : holds ? std::span(guests->second) : std::span<Op>())
        bind(results_of(guest), clone(guest));
      std::ranges::copy(inline_region(op->regions[holds ? 0 : 1], {}), results.begin());
    });
    return results;
  }

  bool has_work() const { return !sunk_.empty(); }

 private:
  struct Place {
    const Operation* loop = nullptr;
    const Operation* once = nullptr;  // an `if` in that loop
    bool operator==(const Place&) const = default;
  };

  void note_uses(const Values& values, const Place& place) {
    for (const Value& value : values) {
      if (value.is_scalar()) continue;
      Place& home = homes_.try_emplace(value.op().get(), place).first->second;
      if (home != place) home = {};
    }
  }

  void find_homes(const Region& region, const Place& place) {
    note_uses(region.results, place);
    for (auto next = region.operations.rbegin(); next != region.operations.rend(); ++next) {
      const Op& op = *next;
      const Place home =
          op->kind == Kind::map && op->is_pure() && place.once == nullptr ? homes_[op.get()] : Place();
      if (home.once != nullptr && home.loop == place.loop && is_invariant(*op, *place.loop)) {
        sunk_.insert(op.get());
        guests_[home.once].insert(guests_[home.once].begin(), op);
        note_uses(op->free_values, home);
      } else if (place.once != nullptr) {
        note_uses(op->free_values, place);
      } else {
        note_uses(op->operands, place);
        for (const Region& inner : op->regions) {
          const bool is_once = op->kind == Kind::if_else && runs_once(*op) && &inner == op->regions.data();
          find_homes(inner, op->kind != Kind::if_else
                                ? Place{op.get()}
                                : Place{place.loop, is_once && place.loop != nullptr ? op.get() : nullptr});
        }
      }
    }
  }

  /// So nothing can overwrite what it reads before its new place.
  static bool is_invariant(const Operation& map, const Operation& loop) {
    return std::ranges::all_of(map.free_values, [&](const Value& value) {
      const Operation& source = *value.op();
      return value.is_scalar() || loop.uses(value) ||
             (source.kind == Kind::map && is_invariant(source, loop));
    });
  }

  std::unordered_map<const Operation*, Place> homes_;  // of all a tensor's uses
  std::unordered_set<const Operation*> sunk_;
  std::unordered_map<const Operation*, std::vector<Op>> guests_;
};

}  // namespace

Function sink_into_first_trips(const Function& function) {
  Builder builder;
  Sinker sinker(builder, function.body);
  return sinker.has_work() ? sinker.run(function) : function;
}

Function hoist_invariants(const Function& function) {
  Function current = function;
  for (int round = 0; round < most_rounds; ++round) {
    bool has_any = false;
    walk(current.body, [&](const Op& op) { has_any = has_any || find_invariant(*op); });
    if (!has_any) break;
    Builder builder;
    Hoister hoister(builder);
    const Function moved = hoister.run(current);
    if (!hoister.has_moved) break;
    current = simplify(moved);
  }
  return current;
}

}  // namespace tdl::ir
