// `if`, and the operators that evaluate an operand only if they must.
#include <algorithm>
#include <set>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/operators.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "ir/division.h"

namespace tdl::frontend {
namespace {

struct Branch {
  ir::Region region;
  Value result;
  Frame::Assignments assignments;
};

Branch elaborate_branch(Context& context, const ir::Value& condition, bool holds,
                        const std::function<Value()>& body) {
  const Override uncertain(context.is_certain,
                           context.is_certain && ir::is_constant(condition, holds ? 1 : 0));
  const Override dead(context.is_dead, context.is_dead || ir::is_constant(condition, holds ? 0 : 1));
  const std::size_t earlier = context.frame->assignment_count();
  context.builder.open_branch(condition, holds);
  try {
    Value result = body();
    return {context.builder.close(), std::move(result), context.frame->undo(earlier)};
  } catch (...) {
    context.frame->undo(earlier);
    throw;
  }
}

/// The branch's result, then the value that it leaves in each of `variables`.
Value outcome(Context& context, const Branch& branch, const std::set<std::size_t>& variables) {
  Values parts{branch.result};
  auto assigned = branch.assignments.begin();
  for (const std::size_t variable : variables) {
    const bool is_assigned = assigned != branch.assignments.end() && assigned->first == variable;
    parts.push_back(is_assigned ? (assigned++)->second : (*context.frame)[variable].value);
  }
  return make_tuple(std::move(parts));
}

/// Converts what a closed branch yields, inside it.
Value convert_inside(Context& context, ir::Region& region, const Value& value,
                     const std::vector<Element>& elements) {
  context.builder.open();
  Value converted = convert_leaves(context, value, elements);
  for (const ir::Op& op : context.builder.close().operations) region.operations.push_back(op);
  return converted;
}

Value merge(Context& context, const ir::Value& condition, std::array<Branch, 2> branches) {
  std::set<std::size_t> variables;
  for (const Branch& branch : branches) {
    for (const auto& [variable, value] : branch.assignments) variables.insert(variable);
  }
  std::array outcomes{outcome(context, branches[0], variables), outcome(context, branches[1], variables)};
  const std::vector<Element> elements =
      unify(context, outcomes, [&](const auto& path, const auto& first, const auto& other) {
        const std::size_t part = std::stoul(path.substr(1));
        const std::string inner = path.substr(path.find(']') + 1);
        if (part == 0)
          return fmt::format("the branches of this `if` must have one type, but give {} and {}{}", first,
                             other, in_part(inner));
        return fmt::format("`{}{}` is {} after one branch of this `if`, and {} after the other",
                           (*context.frame)[*std::next(variables.begin(), std::ptrdiff_t(part - 1))].name,
                           inner, first, other);
      });
  for (std::size_t k = 0; k < 2; ++k)
    outcomes[k] = convert_inside(context, branches[k].region, outcomes[k], elements);

  // What both branches give stays as it is, and so stays a size or a compile-time value.
  ir::Values leaves = ir_leaves(outcomes[0]);
  const ir::Values others = ir_leaves(outcomes[1]);
  for (std::size_t k = 0; k < leaves.size(); ++k) {
    if (leaves[k] == others[k]) continue;
    branches[0].region.results.push_back(leaves[k]);
    branches[1].region.results.push_back(others[k]);
  }
  const ir::Values results =
      context.builder.if_else(condition, std::move(branches[0].region), std::move(branches[1].region));
  for (std::size_t k = 0, next = 0; k < leaves.size(); ++k) {
    if (leaves[k] != others[k]) leaves[k] = results[next++];
  }

  const Value merged = with_leaves(outcomes[0], leaves);
  auto part = merged.tuple()->begin();
  for (const std::size_t variable : variables) {
    context.suggest_name(*++part, (*context.frame)[variable].name);
    context.frame->assign(variable, *part);
  }
  return merged.tuple()->front();
}

/// Whether a branch is short, and cannot fault even where its condition is false.
bool may_run_always(const Context& context, const Branch& branch) {
  constexpr std::size_t longest = 16;
  const auto is_safe = [&](const ir::Op& op) {
    if (op->kind == ir::Kind::primitive)
      return !ir::is_transcendental(op->primitive()) && !ir::may_divide_by_zero(*op);
    if (op->kind != ir::Kind::read) return false;
    return std::ranges::equal(
        op->sizes, op->operands[0].type().shape, [&](const ir::Size& index, const ir::Size& size) {
          return !ir::may_divide_by_zero(index) && context.builder.proves_inside(index, size);
        });
  };
  const std::vector<ir::Op>& operations = branch.region.operations;
  return branch.assignments.empty() && operations.size() <= longest &&
         std::ranges::all_of(operations, is_safe);
}

}  // namespace

Value evaluate_if(Context& context, const syntax::If& choice) {
  const Value given = evaluate(context, choice.condition);
  Numeric condition;
  {
    const auto at = context.at(choice.condition->location);
    condition = as_condition(context, given, "the condition of an `if`");
  }
  const auto branch = [&](bool holds) {
    if (!holds && !choice.if_false) return make_tuple({});
    return evaluate(context, holds ? choice.if_true : choice.if_false);
  };
  if (condition.is_compile_time()) {
    const Override guarded(context.guards, context.guards + 1);
    return branch(condition.value.constant()->as_bool());
  }
  Branch taken = elaborate_branch(context, condition.value, true, [&] { return branch(true); });
  if (!choice.if_false && !taken.result.is_unit()) {
    context.fail(fmt::format("this `if` gives {}, but has no `else`", type_name(taken.result)),
                 help("add `else { … }`; there is no early `return`"));
  }
  Branch other = elaborate_branch(context, condition.value, false, [&] { return branch(false); });
  return merge(context, condition.value, {std::move(taken), std::move(other)});
}

Value short_circuit(Context& context, syntax::Operator op, const Value& left,
                    const std::function<Value()>& right) {
  if (!is_scalar(left)) return apply_operator(context, op, left, right());
  const std::string what = fmt::format("an operand of `{}`", spelling(op));
  const Numeric first = as_bools(context, left, what);
  const bool goes_on = op == syntax::Operator::logical_and;
  if (first.is_compile_time()) {
    const Override guarded(context.guards, context.guards + 1);
    return first.value.constant()->as_bool() == goes_on ? as_bools(context, right(), what) : first;
  }

  Branch evaluated =
      elaborate_branch(context, first.value, goes_on, [&] { return as_bools(context, right(), what); });
  require_outlives(context, evaluated.region, evaluated.result, what);
  if (may_run_always(context, evaluated)) {
    for (const ir::Op& operation : evaluated.region.operations) context.builder.append(operation);
    return apply_operator(context, op, first, evaluated.result);
  }
  Branch skipped = elaborate_branch(context, first.value, !goes_on, [&] {
    return Numeric{context.builder.fill(evaluated.result.numeric()->shape(), ir::boolean(!goes_on))};
  });
  if (!goes_on) std::swap(evaluated, skipped);
  return merge(context, first.value, {std::move(evaluated), std::move(skipped)});
}

}  // namespace tdl::frontend
