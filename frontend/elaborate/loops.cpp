// `for` and `while`. The outer variables that a loop assigns are its carried values or its accumulators.
#include <algorithm>

#include "frontend/elaborate/binders.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/syntax/free_names.h"

namespace tdl::frontend {
namespace {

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

void run_binders(Context& context, const syntax::For& loop, std::size_t first);

void run_trip(Context& context, const syntax::For& loop, const Nest& nest, const ir::Values& indices) {
  const Override certain(context.is_certain, context.is_certain && nest.is_never_empty(context));
  const auto is_empty = [](const ir::Size& extent) { return extent.constant().value_or(1) <= 0; };
  const Override dead(context.is_dead, context.is_dead || std::ranges::any_of(nest.extents, is_empty));
  const Scope scope(*context.frame);
  nest.bind(context, ir::as_sizes(indices));
  run_binders(context, loop, nest.end);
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
          run_trip(context, loop, nest, indices);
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
  if (outer.size() == nest.extents.size()) {
    run_trip(context, loop, nest, outer);
    if (nest.shows_progress) context.perform({Effect::Kind::progress_step}, {}, "progress");
    return;
  }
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

void run_binders(Context& context, const syntax::For& loop, std::size_t first) {
  if (first == loop.binders.size()) return require_unit(context, evaluate(context, loop.body), loop.body);
  Nest nest = evaluate_nest(context, loop.binders, first, true);
  nest.count_without_wrapping(context);
  if (nest.items) return unroll(context, nest, [&] { run_binders(context, loop, nest.end); });

  const Carried carried(context, syntax::free_names(loop.binders, first, loop.body));
  if (nest.shows_progress) {
    context.perform({Effect::Kind::progress_begin, {Structure{}}}, {maximum(nest.extents[0], 0).value()},
                    "progress");
    run_in_order(context, loop, nest, carried, {});
    context.perform({Effect::Kind::progress_end}, {}, "progress");
  } else if (nest.extents.empty() || !carried.is_only_added_to ||
             !run_in_any_order(context, loop, nest, carried)) {
    run_in_order(context, loop, nest, carried, {});
  }
}

}  // namespace

void run_for(Context& context, const syntax::For& loop) { run_binders(context, loop, 0); }

void run_while(Context& context, const syntax::Node& loop) {
  const auto& [condition, body] = *loop->as<syntax::While>();
  ir::Builder& builder = context.builder;
  const Carried carried(context, syntax::free_names(loop));
  ir::Region test;
  carried.elaborate(
      [&](const Value& initial) {
        {
          const Sealed sealed(context, "the condition of a `while`");
          builder.open(carried.renew(initial));
          const Value holds = evaluate(context, condition);
          const auto at = context.at(condition->location);
          test = builder.close({as_condition(context, holds, "the condition of a `while`").value});
        }
        const Override uncertain(context.is_certain, false);
        builder.open(carried.renew(initial));
        require_unit(context, evaluate(context, body), body);
        return builder.close();
      },
      [&](ir::Values initial, ir::Region region) {
        return builder.while_loop(std::move(initial), test, std::move(region));
      });
}

}  // namespace tdl::frontend
