// `for` and `while`. The outer variables that a loop assigns are its carried values or its accumulators.
#include <algorithm>

#include "frontend/elaborate/binders.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/jumps.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/limits.h"
#include "frontend/syntax/free_names.h"

namespace tdl::frontend {
namespace {

using syntax::Jump;

/// The variables that a loop assigns, but for the accumulators of an enclosing one.
class Carried {
 public:
  Carried(Context& context, const std::vector<syntax::Use>& uses)
      : context_(context), frame_(*context.frame) {
    for (const syntax::Use& use : uses) {
      const std::optional<std::size_t> position = frame_.find(use.name);
      if (!position || !(use.is_added_to || use.is_replaced) || *position < frame_.sealed) continue;
      const Variable& variable = frame_[*position];
      if (variable.kind != Variable::Kind::variable || variable.is_accumulator ||
          variable.value.as<Unusable>() != nullptr)
        continue;
      positions_.push_back(*position);
      is_only_added_to = is_only_added_to && !use.is_read && !use.is_replaced;
    }
  }

  bool is_only_added_to = true;
  bool holds(std::size_t position) const { return std::ranges::count(positions_, position) > 0; }

  /// Sets the variables to new parameters of the types in `model`, and returns those.
  ir::Values renew(const Value& model, bool as_accumulators = false) const {
    ir::Values parameters;
    for (const ir::Value& leaf : ir_leaves(model)) {
      parameters.push_back(as_accumulators ? ir::make_accumulator(leaf.type())
                                           : ir::make_parameter(leaf.type()));
    }
    set(with_leaves(model, parameters), as_accumulators);
    return parameters;
  }

  /// Elaborates a loop: `body` its regions, given the variables' first values, and `emit` its operation. An
  /// untyped variable that the body gives a type had that type all along, so then the body is elaborated
  /// again.
  void elaborate(const std::function<ir::Region(const Value& initial)>& body,
                 const std::function<ir::Values(ir::Values initial, ir::Region region)>& emit) const {
    Value initial = current();
    try {
      for (;;) {
        context_.builder.consume(ir_leaves(initial));
        ir::Region region = body(initial);
        const Value final = current();
        if (Value wider = promoted(context_, initial, final);
            leaves_of(wider).size() > leaves_of(initial).size()) {
          initial = std::move(wider);
          continue;
        }
        const std::vector<Element> elements = unify(
            context_, std::array{initial, final}, [](const auto&, const auto& first, const auto& other) {
              return fmt::format("a `var` cannot change from {} to {} in a loop", first, other);
            });
        if (std::ranges::equal(elements, leaves_of(initial), {}, {}, &Numeric::element)) {
          region.results = ir_leaves(final);
          return set(with_leaves(initial, emit(ir_leaves(initial), std::move(region))), false);
        }
        initial = convert_leaves(context_, initial, elements);
      }
    } catch (...) {
      set(initial, false);
      throw;
    }
  }

 private:
  Value current() const {
    Values values;
    for (const std::size_t position : positions_) values.push_back(frame_[position].value);
    return make_tuple(std::move(values));
  }

  void set(const Value& values, bool as_accumulators) const {
    for (std::size_t k = 0; k < positions_.size(); ++k) {
      context_.suggest_name((*values.tuple())[k], frame_[positions_[k]].name);
      frame_.assign(positions_[k], (*values.tuple())[k]);
      frame_[positions_[k]].is_accumulator = as_accumulators;
    }
  }

  Context& context_;
  Frame& frame_;
  std::vector<std::size_t> positions_;
};

/// A `while`, or a `for` that may stop early. Beside the variables it carries the count of its trips, whether
/// it has jumped, and what it returned.
class OpenLoop {
 public:
  using Test = std::function<Numeric(const ir::Value& count)>;
  using Trip = std::function<void(const ir::Value& count)>;

  /// Only a `for` has a name for its count.
  OpenLoop(Context& context, const Carried& carried, std::optional<std::string> count_name = std::nullopt)
      : context_(context), builder_(context.builder), carried_(carried), count_name_(std::move(count_name)) {}

  Outcome run(const Test& test, const Trip& trip) {
    carried_.elaborate([&](const Value& initial) { return elaborate(initial, test, trip); },
                       std::bind_front(&OpenLoop::emit, this));
    const bool only_returns = is_endless_ && outcome_.returned && !outcome_.jumped[Jump::breaks];
    outcome_.result = only_returns ? std::nullopt : std::optional(make_tuple({}));
    if (only_returns) outcome_.jumped[Jump::returns] = ir::boolean(true);
    return outcome_;
  }

  bool has_met_jump = false;

 private:
  ir::Region elaborate(const Value& initial, const Test& test, const Trip& trip) {
    for (ir::Value& count : counts_) count = ir::make_parameter({ElementType::i64}, count_name_.value_or(""));
    builder_.open(carried_.renew(initial));
    const Numeric holds = test(counts_[0]);
    is_endless_ = holds.is_compile_time() && ir::is_constant(holds.value, 1);
    test_ = builder_.close({holds.value});

    const Override uncertain(context_.is_certain, false);
    builder_.open(carried_.renew(initial));
    carriers_.clear();
    const auto body = [&] {
      trip(counts_[1]);
      return make_tuple({});
    };
    outcome_ = land(context_, body, &carriers_);
    has_met_jump = has_met_jump || outcome_.may_jump();
    return builder_.close();
  }

  ir::Values emit(ir::Values initial, ir::Region body) {
    initial_ = std::move(initial);
    body_ = std::move(body);
    if (count_name_) {
      carry(ir::Size(0).value(), (ir::Size(counts_[1]) + 1).value(), counts_[1]);
      test_.parameters.back() = counts_[0];
    }
    const std::size_t first_carrier = initial_.size();
    const std::vector<std::optional<std::size_t>> returned = carry_returned();
    const std::size_t first_flag = initial_.size();
    for (const Jump::Kind kind : {Jump::breaks, Jump::returns}) {
      if (outcome_.jumped[kind])
        carry_flag(outcome_.jumped[kind], kind == Jump::breaks ? "stopped" : "returned");
    }

    const ir::Values results = builder_.while_loop(initial_, test_, body_);
    std::size_t next = first_flag;
    for (ir::Value& jumped : outcome_.jumped) {
      if (jumped) jumped = results[next++];
    }
    if (!outcome_.returned) return results;
    ir::Values leaves = ir_leaves(*outcome_.returned);
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      if (returned[k]) leaves[k] = results[*returned[k]];
      if (returned[k] >= first_carrier) note_unreturned(context_, leaves[k]);
    }
    outcome_.returned = with_leaves(*outcome_.returned, leaves);
    return results;
  }

  std::size_t carry(const ir::Value& first, const ir::Value& next, const ir::Value& parameter) {
    initial_.push_back(first);
    body_.parameters.push_back(parameter);
    body_.results.push_back(next);
    test_.parameters.push_back(ir::make_parameter(parameter.type(), parameter.name()));
    return initial_.size() - 1;
  }

  /// Once the flag holds, the loop's own condition is not evaluated again.
  void carry_flag(const ir::Value& next, const std::string& name) {
    carry(ir::boolean(false), next, ir::make_parameter(next.type(), name));
    const ir::Value flag = test_.parameters.back();
    builder_.open(std::exchange(test_.parameters, {}));
    const ir::Value goes_on = builder_.apply(ir::Primitive::bit_not, {flag});
    test_ = builder_.close(builder_.if_else(goes_on, std::move(test_), {.results = {ir::boolean(false)}}));
  }

  /// For each returned leaf, the carried value that holds it, unless it comes from outside the loop.
  std::vector<std::optional<std::size_t>> carry_returned() {
    if (!outcome_.returned) return {};
    {
      const Override at(builder_.location, outcome_.returned_at);
      require_outlives(context_, body_, *outcome_.returned, "what a loop returns");
    }
    const ir::Values leaves = ir_leaves(*outcome_.returned);
    const Interior interior(body_);
    const auto variables_end = std::ssize(body_.results);
    std::vector<std::optional<std::size_t>> places(leaves.size());
    for (const auto& [k, carrier] : carriers_) {
      const bool is_used = leaves[k].type() == carrier.type();
      const std::size_t place =
          carry(unreturned(context_, k, carrier.type()), is_used ? leaves[k] : carrier, carrier);
      if (is_used) places[k] = place;
    }
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      if (places[k] || !interior.holds(leaves[k])) continue;
      const auto place = std::ranges::find(body_.results, leaves[k]) - body_.results.begin();
      const ir::Type& type = leaves[k].type();
      places[k] = place < variables_end
                      ? place
                      : carry(unreturned(context_, k, type), leaves[k], ir::make_parameter(type, "result"));
    }
    return places;
  }

  Context& context_;
  ir::Builder& builder_;
  const Carried& carried_;
  std::optional<std::string> count_name_;
  std::array<ir::Value, 2> counts_;  // in the test and in the body
  bool is_endless_ = false;
  Carriers carriers_;
  Outcome outcome_;
  ir::Values initial_;
  ir::Region test_, body_;
};

void run_body(Context& context, const syntax::Node& body) {
  Reach reach = context.frame->reach;
  reach.has_loop = true;
  const Override inside(context.frame->reach, reach);
  run_as_target(context, Jump::continues, [&] { require_unit(context, evaluate(context, body), body); });
}

void run_binders(Context& context, const syntax::For& loop, std::size_t first);

void run_trip(Context& context, const syntax::For& loop, const Nest& nest, const ir::Sizes& indices) {
  const Override certain(context.is_certain, context.is_certain && nest.is_never_empty(context));
  const auto is_empty = [](const ir::Size& extent) { return extent.constant().value_or(1) <= 0; };
  const Override dead(context.is_dead, context.is_dead || std::ranges::any_of(nest.extents, is_empty));
  const Scope scope(*context.frame);
  nest.bind(context, indices);
  run_binders(context, loop, nest.end);
  if (nest.shows_progress) context.perform({Effect::Kind::progress_step}, {}, "progress");
}

/// False if the body turns out to need its trips in order.
bool run_in_any_order(Context& context, const syntax::For& loop, const Nest& nest, const Carried& carried) {
  ir::Builder& builder = context.builder;
  const std::size_t open_regions = builder.depth();
  try {
    const Override accumulating(context.is_accumulating, true);
    carried.elaborate(
        [&](const Value& initial) {
          const ir::Values indices = nest.make_indices(context);
          builder.open(joined(indices, carried.renew(initial, true)));
          run_trip(context, loop, nest, ir::as_sizes(indices));
          return builder.close();
        },
        [&](ir::Values initial, ir::Region region) {
          region.results.clear();
          return builder.accumulate(std::move(initial), std::move(region));
        });
    return true;
  } catch (const NeedsOrder& cause) {
    const bool is_mine = cause.frame == nullptr
                             ? !context.is_accumulating
                             : cause.frame == context.frame && carried.holds(cause.variable);
    if (!is_mine) throw;
    builder.abandon(open_regions);
    return false;
  }
}

/// One loop for each of the nest's indices after those in `outer`.
void run_in_order(Context& context, const syntax::For& loop, const Nest& nest, const Carried& carried,
                  const ir::Values& outer) {
  if (outer.size() == nest.extents.size()) return run_trip(context, loop, nest, ir::as_sizes(outer));
  ir::Builder& builder = context.builder;
  carried.elaborate(
      [&](const Value& initial) {
        const ir::Value index = nest.make_indices(context)[outer.size()];
        builder.open(joined({index}, carried.renew(initial)));
        run_in_order(context, loop, nest, carried, joined(outer, {index}));
        return builder.close();
      },
      [&](ir::Values initial, ir::Region region) {
        return builder.for_loop(std::move(initial), std::move(region));
      });
}

/// The same as `while` loops. Gives nothing, and emits nothing, if the compiler decides against every jump.
std::optional<Outcome> run_until_stopped(Context& context, const syntax::For& loop, const Nest& nest,
                                         const Carried& carried, const ir::Sizes& outer) {
  ir::Builder& builder = context.builder;
  const ir::Size& extent = nest.extents[outer.size()];
  const auto test = [&](const ir::Value& count) {
    return Numeric{builder.apply(ir::Primitive::less, {count, extent.value()})};
  };
  const auto trip = [&](const ir::Value& count) {
    ir::Sizes indices = outer;
    // One `bound` tells the prover what it knows of a `for`'s index, and so spares the body's checks.
    const bool is_countable = static_cast<double>(extent.constant().value_or(1)) <= limits::elements;
    indices.push_back(is_countable && extent.constant().value_or(1) > 0
                          ? builder.bound(ir::Size(count), extent)
                          : ir::Size(count));
    if (indices.size() == nest.extents.size()) return run_trip(context, loop, nest, indices);
    resume(context, run_until_stopped(context, loop, nest, carried, indices).value());
  };
  const std::size_t earlier = context.frame->assignment_count();
  OpenLoop open(context, carried, nest.make_indices(context)[outer.size()].name());
  builder.open();
  Outcome outcome = open.run(test, trip);
  const ir::Region attempt = builder.close();
  if (!open.has_met_jump && outer.empty()) {
    context.frame->undo(earlier);
    return std::nullopt;
  }
  for (const ir::Op& op : attempt.operations) builder.append(op);
  return outcome;
}

void run_binders(Context& context, const syntax::For& loop, std::size_t first) {
  if (first == loop.binders.size()) return run_body(context, loop.body);
  Nest nest = evaluate_nest(context, loop.binders, first, true);
  nest.count_without_wrapping(context);
  if (nest.items) return unroll(context, nest, [&] { run_binders(context, loop, nest.end); });
  if (nest.extents.empty()) return run_trip(context, loop, nest, {});

  const Carried carried(context, syntax::free_names(loop.binders, first, loop.body));
  if (nest.shows_progress) {
    context.perform({Effect::Kind::progress_begin, {Structure{}}}, {maximum(nest.extents[0], 0).value()},
                    "progress");
  }
  const bool may_stop = loop.body->jumps[Jump::breaks] || loop.body->jumps[Jump::returns];
  std::optional<Outcome> stopped =
      may_stop ? run_until_stopped(context, loop, nest, carried, {}) : std::nullopt;
  if (!stopped &&
      (nest.shows_progress || !carried.is_only_added_to || !run_in_any_order(context, loop, nest, carried)))
    run_in_order(context, loop, nest, carried, {});
  if (nest.shows_progress) context.perform({Effect::Kind::progress_end}, {}, "progress");
  if (stopped) resume(context, std::move(*stopped));
}

}  // namespace

void run_for(Context& context, const syntax::For& loop) {
  run_as_target(context, Jump::breaks, [&] { run_binders(context, loop, 0); });
}

void run_while(Context& context, const syntax::Node& loop) {
  const syntax::While& form = *loop->as<syntax::While>();
  const Carried carried(context, syntax::free_names(loop));
  const auto test = [&](const ir::Value&) {
    const Sealed sealed(context, "the condition of a `while`");
    const Value holds = evaluate(context, form.condition);
    const auto at = context.at(form.condition->location);
    return as_condition(context, holds, "the condition of a `while`");
  };
  const auto trip = [&](const ir::Value&) { run_body(context, form.body); };
  run_as_target(context, Jump::breaks, [&] { resume(context, OpenLoop(context, carried).run(test, trip)); });
}

}  // namespace tdl::frontend
