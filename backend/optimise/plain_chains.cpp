#include "backend/optimise/plain_chains.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// Fewer do not pay for the branch, or for the second copy of the code.
constexpr std::ptrdiff_t least_chains = 12;

bool is_chain(const Op& op) {
  return op->kind == Kind::primitive && op->primitive() == Primitive::chain && op->sizes.empty();
}

/// Whether it is cheap, and gives NaN if an operand that matters is NaN.
bool passes_nan_on(const Operation& op) {
  constexpr std::array passing{Primitive::add,   Primitive::subtract, Primitive::negate, Primitive::multiply,
                               Primitive::chain, Primitive::select,   Primitive::cast};
  return op.kind == Kind::primitive && is_float(op.types[0].element) && op.sizes.empty() &&
         std::ranges::count(passing, op.primitive()) > 0;
}

class Multiplier : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (!is_chain(op) && op->primitive() != Primitive::multiply) return clone(op);
    return {builder.apply(Primitive::fusable_multiply, (*this)(op->operands))};
  }
};

class Speculator : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->regions.empty() || (op->kind == Kind::if_else && (*this)(op->operands[0]).constant()))
      return clone(op);
    Operation copy{.kind = op->kind, .operands = (*this)(op->operands), .attribute = op->attribute};
    if (!consumed_operands(copy).empty()) builder.consume(copy.operands);
    for (const Region& region : op->regions) {
      op->kind == Kind::if_else ? builder.open_branch(copy.operands[0], copy.regions.empty())
                                : builder.open(renew(region.parameters));
      copy.regions.push_back(builder.close(rebuild(region)));
    }
    return builder.emit(std::move(copy));
  }

  Values rebuild(const Region& region) {
    if (std::ranges::count_if(region.operations, is_chain) < least_chains)
      return inline_region(region, (*this)(region.parameters));
    std::unordered_map<Value, int> uses;
    for (const Value& result : region.results) ++uses[result];
    for (const Op& op : region.operations) {
      for (const Value& value : op->free_values) ++uses[value];
    }
    Group group;
    for (const Op& op : region.operations) {
      const auto takes = [&](const std::unordered_set<const Operation*>& sources) {
        return std::ranges::any_of(op->free_values,
                                   [&](const Value& value) { return sources.contains(value.op().get()); });
      };
      const bool is_held_up = takes(group.members) || takes(group.waiters);
      // What only puts a result away can wait for the whole group.
      if (is_held_up && (op->kind == Kind::stack || op->kind == Kind::add_to)) {
        group.waiting.push_back(op);
        group.waiters.insert(op.get());
        continue;
      }
      if (is_held_up && !passes_nan_on(*op)) emit(std::exchange(group, {}), uses);
      if (!is_chain(op) && !takes(group.members)) {
        visit(op);
        continue;
      }
      group.operations.push_back(op);
      group.members.insert(op.get());
    }
    emit(group, uses);
    return (*this)(region.results);
  }

 private:
  /// Chains and what is made from them, which stand back until something else needs one.
  struct Group {
    std::vector<Op> operations;
    std::vector<Op> waiting;
    std::unordered_set<const Operation*> members;
    std::unordered_set<const Operation*> waiters;
  };

  void emit(const Group& group, std::unordered_map<Value, int>& uses) {
    for (const Op& op : group.operations) {
      for (const Value& value : op->free_values) --uses[value];
    }
    Region code{.operations = group.operations};
    for (const Op& op : group.operations) {
      if (uses[Value(op)] > 0) code.results.emplace_back(op);
    }
    if (std::ranges::count_if(code.operations, is_chain) < std::max(least_chains, std::ssize(code.results))) {
      inline_region(code, {});
    } else {
      const Values inputs = free_values(code);
      Multiplier multiplier(builder);
      multiplier.bind(inputs, (*this)(inputs));
      const Values plain = multiplier.inline_region(code, {});
      const Value total = sum_of(plain);
      const Value has_nan = builder.apply(Primitive::not_equal, {total, total});
      builder.open();
      Region exact = builder.close(inline_region(code, {}));
      bind(code.results, builder.if_else(has_nan, std::move(exact), {.results = plain}));
    }
    for (const Op& op : group.waiting) visit(op);
  }

  Value sum_of(std::span<const Value> values) {
    if (values.size() == 1) return values[0];
    const Value left = sum_of(values.first(values.size() / 2));
    const Value right = sum_of(values.subspan(values.size() / 2));
    const ElementType wider = left.element() == right.element() ? left.element() : ElementType::f64;
    return builder.apply(Primitive::add, {builder.cast(left, wider), builder.cast(right, wider)});
  }
};

}  // namespace

Function try_plain_chains(const Function& function) {
  std::ptrdiff_t chains = 0;
  walk(function.body, [&](const Op& op) { chains += is_chain(op) ? 1 : 0; });
  if (chains < least_chains) return function;
  Builder builder;
  builder.open(function.body.parameters);
  return function.with_body(builder.close(Speculator(builder).rebuild(function.body)));
}

}  // namespace tdl::schedule
