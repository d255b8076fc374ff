#include "frontend/elaborate/merge.h"

#include <algorithm>
#include <set>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

using syntax::Jump;

/// What each branch gives for one leaf. Where one is null, any value will do.
using Pair = std::array<ir::Value, 2>;

class Merger {
 public:
  Merger(Context& context, ir::Value condition, std::array<Branch, 2> branches)
      : context_(context), condition_(std::move(condition)), branches_(std::move(branches)) {
    for (const Branch& branch : branches_) {
      for (const auto& [variable, value] : branch.assignments) variables_.insert(variable);
    }
  }

  Outcome run() {
    Outcome merged;
    const Value state = add_state();
    const std::size_t state_count = pairs_.size();
    const std::vector<std::size_t> returned = add_returned(merged);
    const std::size_t returned_end = pairs_.size();
    std::array<std::optional<std::size_t>, Jump::kinds> flags;
    for (std::size_t kind = 0; kind < Jump::kinds; ++kind) flags[kind] = add_flag(kind);
    const ir::Values leaves = emit();

    const Value after = with_leaves(state, leaves);
    auto part = after.tuple()->begin();
    if (outcome(0).result || outcome(1).result) merged.result = *part;
    for (const std::size_t variable : variables_) {
      context_.suggest_name(*++part, (*context_.frame)[variable].name);
      context_.frame->assign(variable, *part);
    }
    for (std::size_t k = state_count; k < returned_end; ++k) {
      if (pairs_[k][0] != pairs_[k][1]) note_unreturned(context_, leaves[k]);
    }
    ir::Values returned_leaves;
    for (const std::size_t k : returned) returned_leaves.push_back(leaves[k]);
    if (merged.returned) merged.returned = with_leaves(*merged.returned, returned_leaves);
    for (std::size_t kind = 0; kind < Jump::kinds; ++kind) {
      if (flags[kind]) merged.jumped[kind] = leaves[*flags[kind]];
    }
    return merged;
  }

 private:
  Outcome& outcome(std::size_t side) { return branches_[side].outcome; }

  bool only_returns(std::size_t side) {
    const Outcome& ends = outcome(side);
    return !ends.result && !ends.jumped[Jump::breaks] && !ends.jumped[Jump::continues];
  }

  /// Makes a value inside a closed branch.
  Value inside(std::size_t side, const std::function<Value()>& make) {
    context_.builder.open();
    Value value = make();
    for (const ir::Op& op : context_.builder.close().operations)
      branches_[side].region.operations.push_back(op);
    return value;
  }

  /// Gives the two values one type.
  void agree(std::array<Value, 2>& values, const Mismatch& mismatch) {
    for (std::size_t side = 0; side < 2; ++side)
      values[side] = inside(side, [&] { return promoted(context_, values[side], values[1 - side]); });
    const std::vector<Element> elements = unify(context_, values, mismatch);
    for (std::size_t side = 0; side < 2; ++side)
      values[side] = inside(side, [&] { return convert_leaves(context_, values[side], elements); });
  }

  Value result_of(std::size_t side) {
    const std::optional<Value>& other = outcome(1 - side).result;
    if (outcome(side).result || !other) return outcome(side).result.value_or(make_tuple({}));
    const ir::Region& region = branches_[1 - side].region;
    require_outlives(context_, region, *other, "the value of this `if`");
    return inside(side, [&] {
      return map_leaves(*other, [&](const Numeric& leaf) {
        return Interior(region).holds(leaf.value) ? leaf.with(context_.builder.zeros(leaf.value.type()))
                                                  : leaf;
      });
    });
  }

  /// The branch's result, then the value that it leaves in each variable.
  Value state_of(std::size_t side) {
    const Frame::Assignments& assignments = branches_[side].assignments;
    Values parts{result_of(side)};
    auto assigned = assignments.begin();
    for (const std::size_t variable : variables_) {
      const bool is_assigned = assigned != assignments.end() && assigned->first == variable;
      parts.push_back(is_assigned ? (assigned++)->second : (*context_.frame)[variable].value);
    }
    return make_tuple(std::move(parts));
  }

  Value add_state() {
    std::array states{state_of(0), state_of(1)};
    agree(states, [&](const auto& path, const auto& first, const auto& other) {
      const std::size_t part = std::stoul(path.substr(1));
      const std::string inner = path.substr(path.find(']') + 1);
      if (part == 0)
        return fmt::format("the branches of this `if` must have one type, but give {} and {}{}", first, other,
                           in_part(inner));
      return fmt::format("`{}{}` is {} after one branch of this `if`, and {} after the other",
                         (*context_.frame)[*std::next(variables_.begin(), std::ptrdiff_t(part - 1))].name,
                         inner, first, other);
    });
    std::ranges::transform(ir_leaves(states[0]), ir_leaves(states[1]), std::back_inserter(pairs_),
                           [](const ir::Value& first, const ir::Value& other) { return Pair{first, other}; });
    return states[0];
  }

  /// The returned leaves of each branch, with a model of them in `merged`.
  std::vector<Pair> returned_pairs(Outcome& merged) {
    const std::size_t side = outcome(0).returned ? 0 : 1;
    if (!outcome(side).returned) return {};
    merged.returned_at = outcome(side).returned_at;
    const auto position = [&](std::size_t k) { return outcome(k).returned_at.end; };
    const std::size_t later = outcome(1).returned && (side == 1 || position(1) > position(0)) ? 1 : 0;
    const Override at(context_.builder.location, outcome(later).returned_at);
    if (side == 0 && outcome(1).returned) {
      std::array values{*outcome(0).returned, *outcome(1).returned};
      agree(values, [&](const auto& path, const auto& first, const auto& other) {
        return fmt::format(
            "a function's result has one type, but it is {} here and {} at an earlier `return`{}",
            later == 0 ? first : other, later == 0 ? other : first, in_part(path));
      });
      for (std::size_t k = 0; k < 2; ++k) outcome(k).returned = values[k];
    } else {
      require_outlives(context_, branches_[side].region, *outcome(side).returned, "what this branch returns");
    }
    merged.returned = outcome(side).returned;
    std::vector<Pair> pairs(leaves_of(*merged.returned).size());
    for (std::size_t k = 0; k < 2; ++k) {
      auto pair = pairs.begin();
      for (const ir::Value& leaf : ir_leaves(outcome(k).returned.value_or(None{}))) (*pair++)[k] = leaf;
    }
    return pairs;
  }

  /// Gives each returned leaf its place among the pairs. A tensor shares a variable's place if it can: with
  /// two, one would be a copy, and the branch that does not return would have to make the other.
  std::vector<std::size_t> add_returned(Outcome& merged) {
    const std::vector<Pair> wanted = returned_pairs(merged);
    const std::size_t none = pairs_.size();
    std::vector<std::size_t> places;
    const auto gives = [](const Pair& pair, const Pair& leaf, std::size_t side) {
      return !leaf[side] || pair[side] == leaf[side];
    };
    for (const Pair& leaf : wanted) {
      const auto is_same = [&](const Pair& pair) { return gives(pair, leaf, 0) && gives(pair, leaf, 1); };
      places.push_back(std::ranges::find_if(pairs_, is_same) - pairs_.begin());
    }
    const std::vector<Numeric> held =
        wanted.empty() ? std::vector<Numeric>{} : context_.frame->variable_leaves();
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      // What a branch that only returns leaves in a variable is never read, so the leaf may replace it.
      for (std::size_t side = 0; side < 2; ++side) {
        const ir::Value& leaf = wanted[k][side];
        if (!only_returns(side) || leaf.is_scalar() || std::ranges::count(held, leaf, &Numeric::value) > 0)
          continue;
        for (std::size_t place = 0; place < none && places[k] == none; ++place) {
          Pair& pair = pairs_[place];
          if (pair[0] == pair[1] || pair[0].type() != leaf.type() || !gives(pair, wanted[k], 1 - side) ||
              std::ranges::count(places, place) > 0)
            continue;
          pair[side] = leaf;
          places[k] = place;
        }
      }
    }
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      if (places[k] == none) places[k] = add(completed(wanted[k], k));
    }
    return places;
  }

  Pair completed(Pair pair, std::size_t position) {
    const std::size_t side = pair[0] ? 0 : 1;
    if (pair[1 - side]) return pair;
    if (!Interior(branches_[side].region).holds(pair[side])) return {pair[side], pair[side]};
    const auto make = [&] { return Numeric{unreturned(context_, position, pair[side].type())}; };
    pair[1 - side] = inside(1 - side, make).numeric()->value;
    return pair;
  }

  std::optional<std::size_t> add_flag(std::size_t kind) {
    Pair pair{outcome(0).jumped[kind], outcome(1).jumped[kind]};
    if (!pair[0] && !pair[1]) return std::nullopt;
    for (std::size_t side = 0; side < 2; ++side) {
      if (!pair[side]) pair[side] = branches_[1 - side].is_after_jump ? pair[1 - side] : ir::boolean(false);
    }
    if (pair[0] != pair[1] && pair[0].constant() && pair[1].constant()) {
      pair.fill(ir::is_constant(pair[0], 1) ? condition_
                                            : context_.builder.apply(ir::Primitive::bit_not, {condition_}));
    }
    return add(pair);
  }

  std::size_t add(const Pair& pair) {
    pairs_.push_back(pair);
    return pairs_.size() - 1;
  }

  /// The value of each pair after the `if`.
  ir::Values emit() {
    ir::Region& if_true = branches_[0].region;
    ir::Region& if_false = branches_[1].region;
    // What both branches give stays as it is, and so stays a size or a compile-time value.
    for (const auto& [first, other] : pairs_) {
      if (first == other) continue;
      if_true.results.push_back(first);
      if_false.results.push_back(other);
    }
    ir::Builder& builder = context_.builder;
    // The passes know a guarded statement by its empty `else`.
    const bool only_skips = !outcome(0).result && if_true.operations.empty() && if_true.results.empty();
    const ir::Values results =
        only_skips
            ? builder.if_else(builder.apply(ir::Primitive::bit_not, {condition_}), std::move(if_false), {})
            : builder.if_else(condition_, std::move(if_true), std::move(if_false));
    ir::Values leaves;
    auto next = results.begin();
    for (const auto& [first, other] : pairs_) leaves.push_back(first == other ? first : *next++);
    return leaves;
  }

  Context& context_;
  ir::Value condition_;
  std::array<Branch, 2> branches_;
  std::set<std::size_t> variables_;  // those that either branch assigns
  std::vector<Pair> pairs_;
};

}  // namespace

Outcome merge(Context& context, const ir::Value& condition, std::array<Branch, 2> branches) {
  return Merger(context, condition, std::move(branches)).run();
}

}  // namespace tdl::frontend
