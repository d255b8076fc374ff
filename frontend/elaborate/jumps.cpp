#include "frontend/elaborate/jumps.h"

#include <algorithm>
#include <ranges>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/merge.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {

using syntax::Jump;

struct Landing {
  struct Guard {
    ir::Value condition;
    bool holds = false;
    Branch other;
    std::size_t earlier_assignments = 0;
    Location location;
  };
  /// What the landings of one call share.
  struct Call {
    const std::function<Value(const Value&)>* conform = nullptr;
    std::vector<Numeric> ended_variables;
    std::unordered_set<ir::Value> unreturned;
  };

  const Landing* outer = nullptr;  // in the same call
  Call* call = nullptr;
  Carriers* carriers = nullptr;
  std::vector<Guard> guards;
};

namespace {

/// Thrown by code that never reaches its end.
struct Jumped {
  Outcome outcome;
};

Outcome close_guard(Context& context, Landing::Guard guard, Outcome outcome) {
  Frame& frame = *context.frame;
  const Override at(context.builder.location, guard.location);
  std::erase_if(guard.other.assignments,
                [&](const auto& assignment) { return assignment.first >= frame.size(); });
  std::array branches{
      Branch{context.builder.close(), std::move(outcome), frame.undo(guard.earlier_assignments)},
      std::move(guard.other)};
  if (!guard.holds) std::swap(branches[0], branches[1]);
  return merge(context, guard.condition, std::move(branches));
}

Outcome run_in(Context& context, Landing landing, const std::function<Outcome()>& body) {
  const Override inside(context.landing, &landing);
  // Opening a guard changes these.
  const Override certain(context.is_certain, context.is_certain);
  const Override dead(context.is_dead, context.is_dead);
  Outcome outcome;
  try {
    outcome = body();
  } catch (Jumped& jumped) {
    outcome = std::move(jumped.outcome);
  }
  for (; !landing.guards.empty(); landing.guards.pop_back())
    outcome = close_guard(context, std::move(landing.guards.back()), std::move(outcome));
  return outcome;
}

Outcome jump_of(Jump::Kind kind) {
  Outcome outcome;
  outcome.jumped[kind] = ir::boolean(true);
  return outcome;
}

Outcome return_of(Context& context, const Value& value) {
  const auto& conform = *context.landing->call->conform;
  Outcome outcome = jump_of(Jump::returns);
  outcome.returned = conform ? conform(value) : value;
  outcome.returned_at = context.builder.location;
  return outcome;
}

void require_target(const Context& context, Jump::Kind kind) {
  const Reach& reach = context.frame->reach;
  if (kind == Jump::returns ? reach.has_function : reach.has_loop) return;
  const std::string_view word = Jump::words[kind];
  if (!reach.barrier.empty()) {
    context.fail(fmt::format("`{}` cannot leave {}", word, reach.barrier),
                 help(reach.barrier == "a comprehension" || reach.barrier == "a reduction"
                          ? "choose the element with `if c { a } else { b }`, or write a `for` loop"
                          : "make it a statement of its own: `if c { … }`"));
  }
  if (kind == Jump::returns) context.fail("`return` is not inside a function's body");
  const bool is_nested = context.activation != nullptr && context.activation->callee.captures;
  context.fail(fmt::format("`{}` is not inside a loop", word),
               help(is_nested ? "a closure or nested `def` cannot leave the loops around it" : ""));
}

}  // namespace

Outcome land(Context& context, const std::function<Value()>& body, Carriers* carriers) {
  Landing* outer = context.landing;
  return run_in(context, {outer, outer != nullptr ? outer->call : nullptr, carriers},
                [&] { return Outcome{body()}; });
}

void open_guard(Context& context, const ir::Value& condition, bool holds, Branch other) {
  context.is_certain = context.is_certain && ir::is_constant(condition, holds ? 1 : 0);
  context.is_dead = context.is_dead || ir::is_constant(condition, holds ? 0 : 1);
  context.landing->guards.push_back(
      {condition, holds, std::move(other), context.frame->assignment_count(), context.builder.location});
  context.builder.open_branch(condition, holds);
}

Value resume(Context& context, Outcome outcome) {
  if (!outcome.result) throw Jumped{std::move(outcome)};
  Value result = *std::exchange(outcome.result, std::nullopt);
  if (!outcome.may_jump()) return result;
  ir::Value any;
  for (const ir::Value& jumped : outcome.jumped) {
    if (jumped) any = any ? context.builder.apply(ir::Primitive::bit_or, {any, jumped}) : jumped;
  }
  open_guard(context, any, false, {.outcome = std::move(outcome), .is_after_jump = true});
  return result;
}

void run_as_target(Context& context, Jump::Kind kind, const std::function<void()>& body) {
  Outcome outcome = land(context, [&] {
    body();
    return make_tuple({});
  });
  if (std::exchange(outcome.jumped[kind], {})) outcome.result = make_tuple({});
  resume(context, std::move(outcome));
}

Value evaluate_returning(Context& context, const syntax::Node& body,
                         const std::function<Value(const Value&)>& conform) {
  const Override reach(context.frame->reach, {.has_function = true});
  if (!body->jumps[Jump::returns]) return evaluate(context, body);
  const Override guards(context.guards, context.guards);
  Landing::Call call{&conform};
  const Outcome outcome = run_in(context, {.call = &call}, [&] {
    const Value result = evaluate(context, body);
    const auto* block = body->as<syntax::Block>();
    Location end = (block != nullptr && !result.is_unit() ? block->statements.back() : body)->location;
    if (result.is_unit()) end.begin = end.end - 1;
    const auto at = context.at(end);
    return return_of(context, result);
  });
  return outlive(outcome.returned.value(), call.ended_variables);
}

Value evaluate_jump(Context& context, const Jump& jump) {
  require_target(context, jump.kind);
  if (jump.kind != Jump::returns) return resume(context, jump_of(jump.kind));
  const Value value = jump.value ? evaluate(context, jump.value) : make_tuple({});
  std::ranges::copy(context.frame->variable_leaves(),
                    std::back_inserter(context.landing->call->ended_variables));
  return resume(context, return_of(context, value));
}

ir::Value unreturned(Context& context, std::size_t position, const ir::Type& type) {
  for (const Landing* landing = context.landing; landing != nullptr && type.rank() > 0;
       landing = landing->outer) {
    // Each use of the storage passes it on, and only the latest version may be used again without a copy.
    for (const Landing::Guard& guard : landing->guards | std::views::reverse) {
      const std::optional<Value>& earlier = guard.other.outcome.returned;
      const ir::Values leaves = earlier && guard.other.is_after_jump ? ir_leaves(*earlier) : ir::Values{};
      if (position < leaves.size() && leaves[position].type() == type &&
          landing->call->unreturned.contains(leaves[position]))
        return leaves[position];
    }
    if (landing->carriers == nullptr) continue;
    for (const auto& [place, carrier] : *landing->carriers) {
      if (place == position && carrier.type() == type) return carrier;
    }
    return landing->carriers->emplace_back(position, ir::make_parameter(type, "result")).second;
  }
  return context.builder.zeros(type);
}

void note_unreturned(Context& context, const ir::Value& leaf) {
  context.landing->call->unreturned.insert(leaf);
}

}  // namespace tdl::frontend
