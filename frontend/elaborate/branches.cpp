// `if`, and the operators that evaluate an operand only if they must.
#include <algorithm>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/merge.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/operators.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "ir/division.h"

namespace tdl::frontend {
namespace {

Branch elaborate_branch(Context& context, const ir::Value& condition, bool holds,
                        const std::function<Value()>& body) {
  const Override uncertain(context.is_certain,
                           context.is_certain && ir::is_constant(condition, holds ? 1 : 0));
  const Override dead(context.is_dead, context.is_dead || ir::is_constant(condition, holds ? 0 : 1));
  const std::size_t earlier = context.frame->assignment_count();
  context.builder.open_branch(condition, holds);
  try {
    Outcome outcome = land(context, body);
    return {context.builder.close(), std::move(outcome), context.frame->undo(earlier)};
  } catch (...) {
    context.frame->undo(earlier);
    throw;
  }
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
    // What follows a `return` that the compiler decides against is as good as its `else`.
    const auto may_return = [](const syntax::Node& node) {
      return node && node->jumps[syntax::Jump::returns];
    };
    if (may_return(choice.if_true) || may_return(choice.if_false)) ++context.guards;
    const Override guarded(context.guards, context.guards + 1);
    return branch(condition.value.constant()->as_bool());
  }
  // A branch that always jumps comes first, so that the other can hold what follows the `if`.
  const bool holds = !syntax::always_jumps(choice.if_false) || syntax::always_jumps(choice.if_true);
  Branch first = elaborate_branch(context, condition.value, holds, [&] { return branch(holds); });
  const std::optional<Value>& result = first.outcome.result;
  if (!result) {
    open_guard(context, condition.value, !holds, std::move(first));
    return branch(!holds);
  }
  if (!choice.if_false && !result->is_unit()) {
    context.fail(fmt::format("this `if` gives {}, but has no `else`", type_name(*result)),
                 help("add `else { … }`, or leave the function with `return`"));
  }
  Branch other = elaborate_branch(context, condition.value, false, [&] { return branch(false); });
  return resume(context, merge(context, condition.value, {std::move(first), std::move(other)}));
}

Value short_circuit(Context& context, syntax::Operator op, const Value& left,
                    const std::function<Value()>& right) {
  const std::string what = fmt::format("an operand of `{}`", spelling(op));
  const auto confined = context.confine(what);
  if (!is_scalar(left)) return apply_operator(context, op, left, right());
  const Numeric first = as_bools(context, left, what);
  const bool goes_on = op == syntax::Operator::logical_and;
  if (first.is_compile_time()) {
    const Override guarded(context.guards, context.guards + 1);
    return first.value.constant()->as_bool() == goes_on ? as_bools(context, right(), what) : first;
  }

  Branch evaluated =
      elaborate_branch(context, first.value, goes_on, [&] { return as_bools(context, right(), what); });
  const Value second = evaluated.outcome.result.value();
  require_outlives(context, evaluated.region, second, what);
  if (may_run_always(context, evaluated)) {
    for (const ir::Op& operation : evaluated.region.operations) context.builder.append(operation);
    return apply_operator(context, op, first, second);
  }
  Branch skipped = elaborate_branch(context, first.value, !goes_on, [&] {
    return Numeric{context.builder.fill(second.numeric()->shape(), ir::boolean(!goes_on))};
  });
  if (!goes_on) std::swap(evaluated, skipped);
  return merge(context, first.value, {std::move(evaluated), std::move(skipped)}).result.value();
}

}  // namespace tdl::frontend
