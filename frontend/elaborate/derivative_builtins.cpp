// The built-ins under `grad` and its family.
#include <algorithm>

#include "frontend/elaborate/builtins.h"
#include "frontend/elaborate/derivatives.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "ir/analysis.h"
#include "ir/linearity.h"
#include "ir/queries.h"

namespace tdl::frontend {
namespace {

Value bound(const BuiltinFunction& function, Values first) {
  return Builtin{&function, std::make_shared<const Values>(std::move(first))};
}

Value as_function(const Context& context, const Value& value) {
  if (value.is_function() || value.as<Element>() != nullptr) return value;
  const std::string_view name = context.library_entry();
  context.fail(fmt::format("`{}` needs a function, but was given {}", name, type_name(value)),
               help(name == "vjp" || name == "jvp"
                        ? ""
                        : fmt::format("give it the function itself, then the arguments: `{}(f)(x)`", name)));
}

Values as_items(const Value& wrt, const Value& x) { return wrt.tuple() != nullptr ? *x.tuple() : Values{x}; }

/// `(f, wrt, positional, named, x)`: calls `f` with `x` in place of the arguments at `wrt`.
Value call_substituted(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  Arguments call_arguments{*given[2].tuple()};
  const Aggregate& named = *given[3].aggregate();
  for (std::size_t k = 0; k < named.children.size(); ++k)
    call_arguments.named.emplace_back(named.fields[k], named.children[k]);
  const Values positions = as_items(given[1], given[1]);
  const Values parts = as_items(given[1], given[4]);
  for (std::size_t k = 0; k < positions.size(); ++k)
    call_arguments.positional[std::size_t(*constant_integer(positions[k]))] = parts[k];
  return call(context, given[0], std::move(call_arguments));
}

/// `(f, wrt, action, arguments…)`.
Value call_focused(Context& context, Arguments& arguments) {
  static constexpr BuiltinFunction substituted{"", call_substituted};
  const Values& given = arguments.positional;
  const Value& wrt = given[1];
  const Values positional(given.begin() + 3, given.end());
  Aggregate named{.is_tuple = false};
  for (const auto& [name, value] : arguments.named) {
    named.fields.push_back(name);
    named.children.push_back(value);
  }
  Values chosen;
  for (const Value& position : as_items(wrt, wrt)) {
    if (*constant_integer(position) >= std::ssize(positional)) {
      context.fail(fmt::format("`wrt` names the argument at position {}, but this call has {} without a name",
                               spell(position), counted(positional.size(), "argument")),
                   help("positions count from 0"));
    }
    chosen.push_back(positional[std::size_t(*constant_integer(position))]);
  }
  const Value function = bound(substituted, {given[0], wrt, make_tuple(positional), named});
  return call(context, given[2], {{function, wrt.tuple() != nullptr ? make_tuple(chosen) : chosen[0]}});
}

/// `_focus(f, wrt, action)`: a function of `f`'s arguments that gives `action(g, x)`, where `x` is the
/// arguments at `wrt` and `g` is `f` as a function of those alone.
Value focus(Context& context, Arguments& arguments) {
  static constexpr BuiltinFunction focused{"", call_focused};
  as_function(context, arguments.positional[0]);
  const Value& wrt = arguments.positional[1];
  std::vector<std::int64_t> positions;
  for (const Value& item : as_items(wrt, wrt)) {
    const std::int64_t position = constant_integer(item).value_or(-1);
    if (position < 0 || std::ranges::count(positions, position) > 0) {
      context.fail(
          fmt::format("`wrt` must be an argument's position, or a tuple of different positions, but it is {}",
                      spell(wrt)),
          help("write `wrt=1` or `wrt=(0, 2)`, and the arguments after: `grad(f)(x)`"));
    }
    positions.push_back(position);
  }
  return bound(focused, arguments.positional);
}

Value reverse(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  return vjp(context, as_function(context, given[0]), given[1], given[2]);
}

template <bool of_reaches>
Value forward(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  return jvp(context, as_function(context, given[0]), given[1], given[2], of_reaches);
}

/// `_value_and_grad(f, x, may_be_tuple)`.
Value gradient(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  return value_and_grad(context, given[0], given[1], ir::is_constant(given[2].numeric()->value, 1));
}

/// `_linear(f, transpose, x)`.
Value linear_map(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  return linear(context, given[0], given[1], given[2]);
}

Value recompute(Context& context, Arguments& arguments) {
  return checkpoint(context,
                    [&] { return call(context, arguments.positional[0], {{arguments.positional[1]}}); });
}

Value stop_gradient(Context& context, Arguments& arguments) {
  return map_leaves(arguments.positional[0], [&](const Numeric& leaf) {
    return leaf.with(context.builder.wrap(ir::Kind::stop_gradient, leaf.value));
  });
}

/// The passes that the mode with no rule in `custom` adds: one for each element of the other rule's seeds,
/// unless that is provably linear. `scope` holds what is known before the function runs.
ir::Size added_passes(const ir::Operation& custom, bool is_forward, const ir::Values& scope) {
  if (!custom.regions[is_forward ? 2 : 1].parameters.empty()) return 0;
  ir::Region rule = custom.regions[is_forward ? 1 : 2];
  if (rule.parameters.empty()) return 0;
  rule.parameters.erase(rule.parameters.begin(),
                        rule.parameters.begin() + std::ssize(custom.operands) + std::ssize(custom.types));
  if (linearity_of(rule) != ir::Linearity::unknown) return 0;
  ir::Size count;
  for (const ir::Value& seed : rule.parameters) count = count + product(seed.type().shape);
  const bool is_known =
      all_values(count, [&](const ir::Value& value) { return std::ranges::count(scope, value) > 0; });
  return is_known ? count : static_cast<std::int64_t>(estimate(count));
}

/// `_with_rule_passes(f)`: `(f(), forward, reverse)`, with the most passes that a rule in it adds to each
/// mode.
Value with_rule_passes(Context& context, Arguments& arguments) {
  context.builder.open();
  const Value result = call(context, arguments.positional[0], {});
  const ir::Region region = context.builder.close();
  for (const ir::Op& op : region.operations) context.builder.append(op);
  const ir::Values scope = free_values(region);
  ir::Size forward_passes;
  ir::Size reverse_passes;
  const std::function<void(const ir::Region&)> survey = [&](const ir::Region& code) {
    for (const ir::Op& op : code.operations) {
      if (op->kind == ir::Kind::custom) {
        forward_passes = maximum(forward_passes, added_passes(*op, true, scope));
        reverse_passes = maximum(reverse_passes, added_passes(*op, false, scope));
      } else if (op->kind != ir::Kind::vjp && op->kind != ir::Kind::jvp) {
        // A rule under a derivative is met in both directions, whichever mode is outside.
        std::ranges::for_each(op->regions, survey);
      }
    }
  };
  survey(region);
  return make_tuple({result, untyped(forward_passes), untyped(reverse_passes)});
}

/// `_has_true_derivatives(f)`: whether `f()` holds no rule or `stop_gradient`, so that its Hessian is
/// symmetric.
Value has_true_derivatives(Context& context, Arguments& arguments) {
  context.builder.open();
  call(context, arguments.positional[0], {});
  const ir::Region region = context.builder.close();
  return Numeric{
      ir::boolean(!contains(region, ir::Kind::custom) && !contains(region, ir::Kind::stop_gradient))};
}

/// `_without_effects(construct, f)`: `f()`, where `construct` is said to forbid effects.
Value without_effects(Context& context, Arguments& arguments) {
  const Override pure(context.forbids_effects, arguments.positional[0].as<Text>()->text);
  return call(context, arguments.positional[1], {});
}

}  // namespace

std::span<const BuiltinFunction> derivative_builtins() {
  static constexpr auto table = std::to_array<BuiltinFunction>({
      {"_focus", focus},
      {"_vjp", reverse},
      {"_jvp", forward<false>},
      {"_reaches", forward<true>},
      {"_value_and_grad", gradient},
      {"_linear", linear_map},
      {"_checkpoint", recompute},
      {"_stop_gradient", stop_gradient},
      {"_with_rule_passes", with_rule_passes},
      {"_has_true_derivatives", has_true_derivatives},
      {"_without_effects", without_effects},
  });
  return table;
}

}  // namespace tdl::frontend
