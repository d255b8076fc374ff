#include "frontend/elaborate/derivatives.h"

#include <algorithm>

#include "frontend/elaborate/calls.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/hoisted_sizes.h"
#include "frontend/elaborate/jumps.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/free_names.h"

namespace tdl::frontend {
namespace {

bool holds_floats(const Numeric& leaf) { return is_float(leaf.value.element()); }

ir::Values float_leaves(const Value& value) {
  ir::Values floats = ir_leaves(value);
  std::erase_if(floats, [](const ir::Value& leaf) { return !is_float(leaf.element()); });
  return floats;
}

/// `value` with a new parameter for each leaf that `is_wanted`.
Value as_parameters(const Value& value, const std::function<bool(const Numeric&)>& is_wanted,
                    bool keeps_names, ir::Values& parameters) {
  return map_leaves(value, [&](Numeric leaf) {
    if (is_wanted(leaf))
      leaf.value = parameters.emplace_back(
          ir::make_parameter(leaf.value.type(), keeps_names ? leaf.value.name() : ""));
    return leaf;
  });
}

/// Gives `derive` the point at which a derivative is taken. An untyped integer is a float there. If it then
/// meets an integer type, it was an integer all along, and `derive` runs again.
Value at_point(Context& context, const Value& x, const std::function<Value(const Value& point)>& derive) {
  if (x.numeric() == nullptr && x.aggregate() == nullptr) {
    context.fail(
        fmt::format("a derivative is taken with respect to numbers, but this argument is {}", type_name(x)));
  }
  std::vector<bool> stays_integer(leaves_of(x).size());
  for (;;) {
    std::vector<Numeric> fresh;  // for each leaf, with a `met` only if that is new
    const Value point = map_leaves(x, [&](Numeric leaf) {
      const bool is_left = leaf.is_typed() || stays_integer[fresh.size()];
      Numeric& own = fresh.emplace_back();
      if (is_left) return leaf;
      if (is_integer(leaf.value.element()))
        leaf = convert(context, leaf, {ElementType::f64, Typing::adaptable});
      if (!leaf.met) own.met = leaf.met = std::make_shared<std::optional<ElementType>>();
      return leaf;
    });
    // An attempt's effects must be dropped with it.
    const bool may_repeat = std::ranges::any_of(leaves_of(x), [](const Numeric& leaf) {
      return !leaf.is_typed() && is_integer(leaf.value.element());
    });
    if (!may_repeat) return outlive(derive(point), fresh);
    context.builder.open();
    const Value result = derive(point);
    const ir::Region attempt = context.builder.close();
    bool is_final = true;
    const std::vector<Numeric> given = leaves_of(x);
    const std::vector<Numeric> taken = leaves_of(point);
    for (std::size_t k = 0; k < given.size(); ++k) {
      const bool met_integer = taken[k].met && is_integer(taken[k].met->value_or(ElementType::f64));
      if (!met_integer || stays_integer[k] || !is_integer(given[k].value.element())) continue;
      stays_integer[k] = true;
      is_final = false;
    }
    if (!is_final) continue;
    for (const ir::Op& op : attempt.operations) context.builder.append(op);
    return outlive(result, fresh);
  }
}

/// A derivative of the type of `model`, whose float leaves are the next of `floats`.
Value derivative_like(Context& context, const Value& model, const ir::Value*& floats) {
  return map_leaves(model, [&](const Numeric& leaf) {
    Numeric derivative = leaf.with(holds_floats(leaf) ? *floats++ : context.builder.zeros(leaf.value.type()));
    if (derivative.typing == Typing::adaptable) derivative.typing = Typing::untyped;
    return derivative;
  });
}

/// A region that yields a value's float leaves, then its other leaves but for sizes that are known outside.
class Yield {
 public:
  Yield(Context& context, Value value)
      : value_(std::move(value)), region(context.builder.close(float_leaves(value_))) {
    require_outlives(context, region, value_, "the result of this function");
    const Interior interior(region);
    std::size_t next_float = 0;
    for (const Numeric& leaf : leaves_of(value_)) {
      if (holds_floats(leaf)) {
        positions_.emplace_back(next_float++);
      } else if (interior.holds(leaf.value)) {
        positions_.emplace_back(region.results.size());
        region.results.push_back(leaf.value);
      } else {
        positions_.emplace_back();
      }
    }
  }

  /// The value, given what stands for the region's results.
  Value outside(const ir::Values& results) const {
    ir::Values leaves = ir_leaves(value_);
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      if (positions_[k]) leaves[k] = results[*positions_[k]];
    }
    return with_leaves(value_, leaves);
  }

 private:
  Value value_;
  std::vector<std::optional<std::size_t>> positions_;

 public:
  ir::Region region;
};

/// Opens a region whose parameters are the floats of `x`, and calls `function` in it.
Value open_and_call(Context& context, const Value& function, const Value& x) {
  ir::Values parameters;
  const Value inside = as_parameters(x, holds_floats, true, parameters);
  context.builder.open(parameters);
  return hoist_sizes(context, call(context, function, {{inside}}), float_leaves(x));
}

Value pull_back(Context& context, const Value& x, Yield y, const std::function<ir::Values()>& cotangents) {
  const std::size_t yielded = y.region.results.size();
  const ir::Values results = context.builder.vjp(joined(float_leaves(x), cotangents()), std::move(y.region));
  const Value value = y.outside(results);
  const std::vector<Numeric> outputs = leaves_of(value);
  const auto typed = std::ranges::find_if(
      outputs, [](const Numeric& leaf) { return leaf.is_typed() && holds_floats(leaf); });

  // An untyped argument has the type that it met in the function, or else that of the result.
  const ir::Value* next = results.data() + yielded;
  return make_tuple({value, map_leaves(derivative_like(context, x, next), [&](const Numeric& leaf) {
                       if (leaf.is_typed() || !holds_floats(leaf)) return leaf;
                       if (leaf.met && *leaf.met) return cast(context, leaf, {**leaf.met});
                       return typed != outputs.end() ? cast(context, leaf, typed->element()) : leaf;
                     })});
}

Mismatch must_match(std::string subject, std::string model) {
  return [subject = std::move(subject), model = std::move(model)](const auto& path, const auto& first,
                                                                  const auto& other) {
    return fmt::format("{} must have the type of {}{}, which is {}, but it is {}", subject, model,
                       in_part(path), first, other);
  };
}

bool is_variable_float(const Numeric& leaf) { return holds_floats(leaf) && !leaf.value.is_floating(); }

/// Gives the arguments' floats new parameters, in the frame too.
ir::Values renew_arguments(Context& context, const Values& arguments, std::size_t first) {
  ir::Values parameters;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    Variable& variable = (*context.frame)[first + k];
    const std::size_t earlier = parameters.size();
    variable.value = as_parameters(arguments[k], is_variable_float, false, parameters);
    for (const ir::Value& parameter : std::span(parameters).subspan(earlier))
      parameter.suggest_name(std::string(variable.name));
  }
  return parameters;
}

/// Where a rule's value comes from.
const Location& value_location(const syntax::Rule& rule) {
  const syntax::Nodes& statements = rule.body->as<syntax::Block>()->statements;
  return (statements.empty() ? rule.body : statements.back())->location;
}

ir::Values rule_cotangents(Context& context, const syntax::Function& function, const Values& arguments,
                           const Value& given) {
  const auto at = context.at(value_location(*function.pullback));
  const Values parts = given.tuple() != nullptr ? *given.tuple() : Values{given};
  if (parts.size() > arguments.size()) {
    context.fail(fmt::format("this pullback gives {}, but `{}` has {}", counted(parts.size(), "cotangent"),
                             function.name, counted(arguments.size(), "parameter")),
                 help("the cotangent `d` of a first parameter that is a tuple is written `(d,)`"));
  }
  ir::Values cotangents;
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const std::vector<Numeric> inputs = leaves_of(arguments[k]);
    if (std::ranges::none_of(inputs, is_variable_float)) continue;
    unify(context, std::array{arguments[k], parts[k]},
          must_match("the cotangent from this pullback", fmt::format("`{}`", function.parameters[k].name)));
    const std::vector<Numeric> leaves = leaves_of(parts[k]);
    for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (is_variable_float(inputs[leaf]))
        cotangents.push_back(cast(context, leaves[leaf], {inputs[leaf].value.element()}).value);
    }
  }
  return cotangents;
}

/// The pattern that a rule's seed is bound to, or that its body then unpacks it with.
const syntax::Pattern& unpacking_of_seed(const syntax::Rule& rule) {
  for (const syntax::Node& statement : rule.body->as<syntax::Block>()->statements) {
    const auto* let = statement->as<syntax::Let>();
    const auto* name = let != nullptr ? let->value->as<syntax::Name>() : nullptr;
    if (name != nullptr && name->text == rule.seed.name) return let->pattern;
    if (std::ranges::count(syntax::bound_names(*statement), rule.seed.name) > 0) break;
  }
  return rule.seed;
}

/// What a pushforward's second pattern takes: a tuple pattern the tangents of as many parameters, and a name
/// that of the first. Adds a parameter for each float that varies.
Value rule_tangents(Context& context, const syntax::Function& function, const Values& arguments,
                    ir::Values& parameters) {
  const bool starts_with_tuple = !arguments.empty() && arguments[0].tuple() != nullptr;
  const syntax::Pattern& pattern =
      starts_with_tuple ? function.pushforward->seed : unpacking_of_seed(*function.pushforward);
  const bool is_one_tuple = starts_with_tuple && arguments.size() == 1 && pattern.elements.size() > 1;
  const bool is_several = pattern.name.empty() && !is_one_tuple;
  const std::size_t count = is_several ? pattern.elements.size() : 1;
  if (count > arguments.size()) {
    context.fail_at(pattern.location,
                    fmt::format("this pushforward takes {}, but `{}` has {}", counted(count, "tangent"),
                                function.name, counted(arguments.size(), "parameter")));
  }
  const Value taken =
      is_several ? make_tuple({arguments.begin(), arguments.begin() + std::ptrdiff_t(count)}) : arguments[0];
  return map_leaves(taken, [&](const Numeric& leaf) {
    const ir::Type& type = leaf.value.type();
    return leaf.with(is_variable_float(leaf) ? parameters.emplace_back(ir::make_parameter(type))
                                             : context.builder.zeros(type));
  });
}

/// The tangent that a pushforward gives for each of `results`, which are the floats of `result` and then
/// others.
ir::Values result_tangents(Context& context, const syntax::Rule& rule, const Value& result,
                           const ir::Values& results) {
  const Value given = evaluate_returning(context, rule.body);
  const auto at = context.at(value_location(rule));
  unify(context, std::array{result, given}, must_match("the tangent from this pushforward", "the result"));
  const std::vector<Numeric> outputs = leaves_of(result);
  const std::vector<Numeric> leaves = leaves_of(given);
  ir::Values tangents;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (holds_floats(outputs[k]))
      tangents.push_back(cast(context, leaves[k], {outputs[k].value.element()}).value);
  }
  while (tangents.size() < results.size())
    tangents.push_back(context.builder.zeros(results[tangents.size()].type()));
  return tangents;
}

ir::Values parameters_like(const ir::Values& values) {
  ir::Values parameters;
  for (const ir::Value& value : values) parameters.push_back(ir::make_parameter(value.type()));
  return parameters;
}

/// The region of the function's pullback or pushforward, which is empty if it has none.
ir::Region rule_region(Context& context, const syntax::Function& function, bool is_pullback,
                       const Values& arguments, std::size_t first, const Yield& y) {
  const std::optional<syntax::Rule>& rule = is_pullback ? function.pullback : function.pushforward;
  if (!rule) return {};
  const Override uncertain(context.is_certain, false);
  const ir::Pass pass = is_pullback ? ir::Pass::backward : ir::Pass::tangent;
  Activation marked = *context.activation;
  marked.helper_call = in_pass(pass, {.helper_call = marked.helper_call}).helper_call;
  const Override in_rule(context.activation, &marked);
  const Override at_rule(context.builder.location, in_pass(pass, context.builder.location));
  const Scope scope(*context.frame);
  const ir::Values results = parameters_like(y.region.results);
  const ir::Values point = joined(renew_arguments(context, arguments, first), results);
  context.builder.open();
  const Value result = y.outside(results);
  ir::Values seeds = is_pullback ? parameters_like(results) : ir::Values{};
  const ir::Value* next = seeds.data();
  bind_pattern(context, rule->result, result, Variable::Kind::parameter);
  bind_pattern(context, rule->seed,
               is_pullback ? derivative_like(context, result, next)
                           : rule_tangents(context, function, arguments, seeds),
               Variable::Kind::parameter);
  ir::Region region = context.builder.close(
      is_pullback ? rule_cotangents(context, function, arguments, evaluate_returning(context, rule->body))
                  : result_tangents(context, *rule, result, results));
  region.parameters = joined(point, seeds);
  return region;
}

Value vjp_at(Context& context, const Value& function, const Value& point, const Value& given) {
  const Value result = open_and_call(context, function, point);
  const Value y = adopt_sizes(context, result, promoted(context, given, result));
  const std::vector<Element> elements =
      unify(context, std::array{y, promoted(context, given, y)}, must_match("the cotangent", "the result"));
  return pull_back(context, point, Yield(context, convert_leaves(context, y, elements)), [&] {
    return float_leaves(convert_leaves(context, promoted(context, given, y), elements));
  });
}

Value value_and_grad_at(Context& context, const Value& function, const Value& point, bool may_be_tuple) {
  Value y = open_and_call(context, function, point);
  const bool has_extras = may_be_tuple && y.tuple() != nullptr && !y.tuple()->empty();
  Values parts = has_extras ? *y.tuple() : Values{y};
  const Numeric* loss = parts[0].numeric();
  if (loss == nullptr || !loss->value.is_scalar() ||
      !can_become(*loss,
                  {loss->is_typed() && holds_floats(*loss) ? loss->value.element() : ElementType::f64})) {
    context.fail(
        fmt::format("a gradient needs a function whose result is a float scalar, but this one gives {}",
                    type_name(y)),
        help(y.tuple() != nullptr && !may_be_tuple
                 ? "`value_and_grad` takes a tuple whose first element is the scalar"
             : loss != nullptr && loss->value.is_scalar()
                 ? "cast it with `f32(x)`"
                 : "reduce it with `sum`, or use `vjp` or `jacobian`"));
  }
  if (!holds_floats(*loss)) parts[0] = convert(context, *loss, {ElementType::f64, Typing::untyped});
  const ir::Value seed = ir::constant(parts[0].numeric()->value.element(), 1);
  return pull_back(context, point, Yield(context, has_extras ? make_tuple(parts) : parts[0]),
                   [&] { return ir::Values{seed}; });
}

Value jvp_at(Context& context, const Value& function, const Value& x, const Value& tangent, bool of_reaches) {
  const std::array given{x, tangent};
  const std::vector<Element> elements = unify(context, given, must_match("the tangent", "the argument"));
  const Value point = convert_leaves(context, given[0], elements);
  const ir::Values operands =
      joined(float_leaves(point), float_leaves(convert_leaves(context, tangent, elements)));
  Yield y(context, open_and_call(context, function, point));
  const std::size_t yielded = y.region.results.size();
  ir::Operation derivative{.kind = ir::Kind::jvp, .operands = operands, .regions = {y.region}};
  if (of_reaches) derivative.attribute = *ir::boolean(true).constant();
  const ir::Values results = context.builder.emit(std::move(derivative));
  const Value value = y.outside(results);
  const ir::Value* next = results.data() + yielded;
  return make_tuple({value, derivative_like(context, value, next)});
}

}  // namespace

Value vjp(Context& context, const Value& function, const Value& x, const Value& cotangent) {
  return at_point(context, x,
                  [&](const Value& point) { return vjp_at(context, function, point, cotangent); });
}

Value value_and_grad(Context& context, const Value& function, const Value& x, bool may_be_tuple) {
  return at_point(context, x, [&](const Value& point) {
    return value_and_grad_at(context, function, point, may_be_tuple);
  });
}

Value jvp(Context& context, const Value& function, const Value& x, const Value& tangent, bool of_reaches) {
  return at_point(context, x, [&](const Value& point) {
    return jvp_at(context, function, point, promoted(context, tangent, point), of_reaches);
  });
}

Value linear(Context& context, const Value& function, const Value& transpose, const Value& x) {
  const auto region_of = [&](const Value& map) {
    const Value y = open_and_call(context, map, x);
    unify(context, std::array{x, y}, must_match("the result of a linear map", "its argument"));
    return context.builder.close(ir_leaves(y));
  };
  return with_leaves(x, context.builder.emit({.kind = ir::Kind::linear_rule,
                                              .operands = ir_leaves(x),
                                              .regions = {region_of(function), region_of(transpose)}}));
}

Value checkpoint(Context& context, const std::function<Value()>& body) {
  context.builder.open();
  Yield y(context, hoist_sizes(context, body(), {}));
  return y.outside(context.builder.checkpoint(std::move(y.region)));
}

Value call_with_rules(Context& context, const syntax::Function& function, std::size_t first,
                      const std::function<Value()>& body) {
  ir::Builder& builder = context.builder;
  Values arguments;
  ir::Values operands;
  for (std::size_t k = 0; k < function.parameters.size(); ++k) {
    for (const Numeric& leaf : leaves_of(arguments.emplace_back((*context.frame)[first + k].value))) {
      if (is_variable_float(leaf)) operands.push_back(leaf.value);
    }
  }
  builder.open(renew_arguments(context, arguments, first));
  Yield y(context, hoist_sizes(context, body(), operands));
  ir::Region pullback = rule_region(context, function, true, arguments, first, y);
  ir::Region pushforward = rule_region(context, function, false, arguments, first, y);
  return y.outside(
      builder.custom(std::move(operands), std::move(y.region), std::move(pullback), std::move(pushforward)));
}

}  // namespace tdl::frontend
