// `break`, `continue` and `return`. The IR has no jumps, so whatever follows a possible one becomes a branch:
//
//     if done { return a }          if done { a } else { rest }
//     rest
//
// That branch, a *guard*, is opened where the jump may happen, and evaluation simply goes on inside it, in
// the middle of an expression too. The enclosing *landing* (a branch, a trip or a function's body) closes it.
#pragma once
#include <array>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// The ways in which some code may end.
struct Outcome {
  std::optional<Value> result;    // absent if it never reaches its end
  std::optional<Value> returned;  // absent if it never returns
  Location returned_at;
  /// For each kind of jump, the bool that says whether it was made, or null if it cannot be. At most one
  /// holds.
  std::array<ir::Value, syntax::Jump::kinds> jumped;

  bool may_jump() const { return jumped != decltype(jumped){}; }
};

struct Branch {
  ir::Region region;
  Outcome outcome;
  Frame::Assignments assignments;
  /// Whether it is taken just when one of the outcome's bools holds.
  bool is_after_jump = false;
};

/// The parameters in which a loop carries the tensors that it returns, each with its place among the leaves.
using Carriers = std::vector<std::pair<std::size_t, ir::Value>>;

/// Evaluates `body` as a landing. A loop's body comes with `carriers`, which it adds to.
Outcome land(Context& context, const std::function<Value()>& body, Carriers* carriers = nullptr);
/// Goes on after `outcome`, under a guard if it may have jumped. Gives its result, or unwinds to the landing.
Value resume(Context& context, Outcome outcome);
/// Goes on under a guard: where `condition` equals `holds`, since `other` never reaches its end.
void open_guard(Context& context, const ir::Value& condition, bool holds, Branch other);

/// Runs `body` as the target of `break` or of `continue`.
void run_as_target(Context& context, syntax::Jump::Kind kind, const std::function<void()>& body);
/// Evaluates a function's or a rule's `body`, the target of `return`. Each returned value passes `conform`.
Value evaluate_returning(Context& context, const syntax::Node& body,
                         const std::function<Value(const Value&)>& conform = {});
Value evaluate_jump(Context& context, const syntax::Jump& jump);

/// What stands for the returned leaf at `position` where nothing has been returned. In a loop it is storage
/// that is passed along, so that a trip need not make a tensor.
ir::Value unreturned(Context& context, std::size_t position, const ir::Type& type);
/// Says that `leaf` serves as that from here on.
void note_unreturned(Context& context, const ir::Value& leaf);

}  // namespace tdl::frontend
