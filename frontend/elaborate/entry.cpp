#include "frontend/elaborate/entry.h"

#include <algorithm>

#include "frontend/elaborate/calls.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/literal.h"
#include "frontend/elaborate/matcher.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/stored.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/source.h"
#include "ir/transforms/specialise.h"

namespace tdl::frontend {
namespace {

/// The IR parameters of a function, and the arguments that pass them to it.
struct Inputs {
  ir::Values variables;
  ir::Values leaves;
  std::vector<Tensor> tensors;  // for each leaf
  std::vector<ir::Parameter> parameters;
  Arguments arguments;
  std::map<std::string, std::int64_t> sizes;
};

/// Evaluates a function's annotations, and matches the arguments that are given against them.
class Signature {
 public:
  Signature(Context& context, const Definition& definition)
      : context_(context),
        function_(*definition.function()),
        frame_(frame_of(definition)),
        in_frame_(context.frame, &frame_),
        matcher_(context, function_.name),
        slots_(function_.parameters.size()) {}

  /// Gives a parameter or size variable its value. Comes before `resolve`.
  void give(const Argument& argument) {
    const auto* text = std::get_if<std::string>(&argument.value);
    const std::optional<Value> value = text != nullptr
                                           ? literal_value(context_, *text)
                                           : stored_value(context_, std::get<Tree>(argument.value));
    if (!value) context_.fail(fmt::format("the value of `{}` is not a literal: {}", argument.name, *text));
    if (!given_.emplace(argument.name, *value).second)
      context_.fail(fmt::format("`{}` is given twice", argument.name));
    if (text == nullptr) files_.push_back(argument.name);
  }

  void resolve() {
    for (std::size_t k = 0; k < slots_.size(); ++k) declare(function_.parameters[k], slots_[k]);
    const bool shares_sizes = context_.summaries && context_.activation == nullptr;
    matcher_.declare_variables(function_.parameters, shares_sizes ? &*context_.summaries : nullptr);
    for (std::size_t k = 0; k < slots_.size(); ++k) {
      if (const auto& annotation = function_.parameters[k].annotation)
        slots_[k].type = matcher_.resolve(*annotation);
    }
    for (const auto& [name, value] : given_) assume_size(name, value);
    for (const bool waits : {false, true}) {
      for (std::size_t k = 0; k < slots_.size(); ++k) {
        const auto at = context_.at(function_.parameters[k].location);
        Slot& slot = slots_[k];
        if (slot.given && waits == (slot.type.spreads.size() > 1))
          slot.given = matcher_.match(slot.type, *slot.given, function_.parameters[k].name);
      }
    }
    matcher_.solve(false);
  }

  /// Whether a parameter's size may come from an operation, which it cannot in a whole IR function.
  bool may_compute_sizes = false;

  bool is_generic() const {
    return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.type.is_generic(); });
  }

  /// With no `missing`, the function is wanted for all sizes, and annotated parameters ignore their defaults.
  Inputs inputs(std::optional<Missing> missing) {
    Inputs inputs;
    // A generic function is checked at each call, so it sees the sizes themselves.
    const bool fixes_sizes = missing && is_generic();
    for (std::size_t k = 0; k < slots_.size(); ++k) {
      const syntax::Parameter& parameter = function_.parameters[k];
      const auto at = context_.at(parameter.location);
      const Slot& slot = slots_[k];
      if (slot.given && !parameter.annotation && std::ranges::count(files_, parameter.name) == 0) {
        inputs.arguments.named.emplace_back(parameter.name, *slot.given);
      } else if (slot.given ||
                 !(parameter.is_rest || (parameter.default_value && (missing || slot.type.is_generic())))) {
        if (!slot.given) require_annotated(parameter, slot, missing);
        add(inputs, parameter, slot, fixes_sizes);
      }
    }
    for (const ir::Value& variable : matcher_.variables()) {
      if (std::ranges::none_of(inputs.leaves,
                               [&](const ir::Value& leaf) { return leaf.op()->uses(variable); }))
        continue;
      inputs.variables.push_back(variable);
      if (const auto size = matcher_.substitute(ir::Size(variable)).constant())
        inputs.sizes[variable.name()] = *size;
    }
    return inputs;
  }

 private:
  struct Slot {
    Type type;
    std::optional<Value> given;
    ir::Value scalar;  // made early for an integer, which other parameters' shapes may mention
  };

  void declare(const syntax::Parameter& parameter, Slot& slot) {
    if (const auto found = given_.find(parameter.name); found != given_.end() && !parameter.is_rest) {
      slot.given = found->second;
      given_.erase(found);
    }
    std::optional<Value> value = slot.given;
    if (!parameter.annotation && !value) value = early_default(context_, parameter);
    const auto element = parameter.annotation
                             ? element_type_named(syntax::text_of(parameter.annotation->location))
                             : std::nullopt;
    if (element && is_integer(*element)) {
      slot.scalar = ir::make_parameter({*element}, parameter.name);
      const Numeric* number = value ? value->numeric() : nullptr;
      if (number != nullptr && number->value.constant())
        matcher_.assume(slot.scalar, number->value.constant()->as_integer());
      value = Numeric{slot.scalar};
      introduce(context_, parameter.name, *value);
    } else if (parameter.annotation || !value) {
      value = Unusable{
          fmt::format("`{}` is not an integer parameter, so it cannot give a size here", parameter.name)};
    }
    frame_.declare(parameter.name, *value, Variable::Kind::parameter);
  }

  void assume_size(const std::string& name, const Value& value) {
    const ir::Values& variables = matcher_.variables();
    const auto variable = std::ranges::find(variables, name, &ir::Value::name);
    if (variable == variables.end()) {
      std::vector<std::string> names;
      for (const syntax::Parameter& parameter : function_.parameters) names.push_back(parameter.name);
      context_.fail(fmt::format("`{}` has no parameter `{}`", function_.name, name),
                    suggest(name, names, "its parameters are"));
    }
    const ir::Size size = as_size(context_, value, fmt::format("the size {}", name));
    context_.check_size(size);
    matcher_.assume(*variable, size);
  }

  void require_annotated(const syntax::Parameter& parameter, const Slot& slot,
                         std::optional<Missing> missing) const {
    if (missing == Missing::refuse || (missing && slot.type.is_generic())) {
      context_.fail(
          fmt::format("`{}` needs a value for `{}`", function_.name, parameter.name),
          help(fmt::format(fmt::runtime(slot.type.kind == Type::Kind::aggregate
                                            ? "give it as a file, such as `{0}=data.npz`"
                                            : "give it as `{0}=1.5`, `{0}=[1, 2]` or `{0}=data.npy`"),
                           parameter.name)));
    }
    if (!slot.type.is_generic()) return;
    context_.fail(
        fmt::format("`{}` is compiled on its own, so its parameter `{}` needs a full type or a default",
                    function_.name, parameter.name),
        help("a full type, such as `f32[N, 3]` or `Linear<I, O>`, has no `*S`, no element-type variable and "
             "no field without a type"));
  }

  ir::Value make_leaf(ir::Type type, const Slot& slot, bool fixes_sizes) {
    if (slot.scalar) return slot.scalar;
    for (ir::Size& size : type.shape) {
      if (fixes_sizes) {
        size = size.substitute([&](const ir::Value& value) {
          return value.op()->kind == ir::Kind::size_variable ? matcher_.substitute(ir::Size(value))
                                                             : ir::Size(value);
        });
      }
      context_.check_size(size);
      size.for_each_value([&](const ir::Value& value) {
        if (value.op()->kind <= ir::Kind::index || may_compute_sizes) return;
        context_.fail(
            "a function that is run or compiled on its own takes its parameters' sizes from size variables "
            "and integer parameters only",
            help("arithmetic on an i32 or u8 may wrap, so widen it first: `f32[2 * i64(n)]`"));
      });
    }
    return ir::make_parameter(std::move(type));
  }

  void add(Inputs& inputs, const syntax::Parameter& parameter, const Slot& slot, bool fixes_sizes) {
    std::optional<Value> data;
    if (slot.given) {
      data = map_complex(matcher_.convert(slot.type, *slot.given), [&](const Value& tensor) {
        return interleaved(context_, real_part(tensor)->is_typed() ? tensor : settle(context_, tensor));
      });
    }
    const Value value =
        !slot.type.is_generic()
            ? instantiate(slot.type, [&](const ir::Type& type) { return make_leaf(type, slot, fixes_sizes); })
            : map_leaves(*data, [&](const Numeric& leaf) {
                const Numeric typed = leaf.is_typed() ? leaf : *settle(context_, leaf).numeric();
                return Numeric{ir::make_parameter(typed.value.type()), typed.typing};
              });
    const ir::Values leaves = ir_leaves(value);
    const ir::Values contents = data ? ir_leaves(settle(context_, *data)) : ir::Values{};
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      inputs.tensors.push_back(data ? *data_of(contents[k]) : Tensor{leaves[k].element()});
      if (data) context_.argument_data.emplace(leaves[k], inputs.tensors.back());
    }
    context_.suggest_name(is_interleaved(value) ? leaves_of(value).front() : value, parameter.name);
    inputs.parameters.push_back({parameter.name, structure_of(value, inputs.leaves)});
    inputs.arguments.named.emplace_back(parameter.name, separated(context_, value));
  }

  Context& context_;
  const syntax::Function& function_;
  Frame frame_;
  Override<Frame*> in_frame_;
  Matcher matcher_;
  std::vector<Slot> slots_;
  std::map<std::string, Value> given_;
  std::vector<std::string> files_;
};

bool follows_from_parameters(const ir::Value& value, std::unordered_set<ir::Value>& seen) {
  if (!seen.insert(value).second) return true;
  const ir::Operation& op = *value.op();
  if (op.kind == ir::Kind::size_variable) return true;
  if (op.kind == ir::Kind::parameter) return is_integer(value.element());
  bool follows = op.kind == ir::Kind::primitive && !is_float(value.element());
  for (const ir::Value& operand : op.free_values) follows = follows && follows_from_parameters(operand, seen);
  return follows;
}

/// The caller of an export allocates its results.
void require_exportable(const Context& context, const syntax::Function& function, const Value& result) {
  if (const Aggregate* aggregate = result.aggregate()) {
    for (const Value& child : aggregate->children) require_exportable(context, function, child);
  } else if (result.numeric() == nullptr && result.as<None>() == nullptr) {
    context.fail(
        fmt::format("`{}` is exported, so its result cannot hold {}", function.name, type_name(result)));
  }
  for (const ir::Size& size : result.numeric() != nullptr ? result.numeric()->shape() : ir::Sizes{}) {
    size.for_each_value([&](const ir::Value& value) {
      if (std::unordered_set<ir::Value> seen; follows_from_parameters(value, seen)) return;
      context.fail(fmt::format("`{}` is exported, so its result's shape must follow from its sizes and "
                               "integer parameters, but {} depends on data",
                               function.name, type_name(result)),
                   help("return a tensor of the largest size, and the count beside it"));
    });
  }
}

Value call_entry(Context& context, const Definition& definition, const Inputs& inputs) {
  Value result = call(context, definition, inputs.arguments);
  if (definition.function()->is_exported) require_exportable(context, *definition.function(), result);
  return result;
}

Call elaborate(Context& context, const Definition& definition, const std::vector<Argument>& arguments,
               std::optional<Missing> missing) {
  context.builder.location = definition.function()->signature;
  Inputs inputs;
  {
    Signature signature(context, definition);
    for (const Argument& argument : arguments) signature.give(argument);
    signature.resolve();
    inputs = signature.inputs(missing);
  }
  ir::Values results;
  ir::Function function{.name = definition.function()->name, .parameters = inputs.parameters};
  function.result =
      structure_of(interleaved(context, settle(context, call_entry(context, definition, inputs))), results);
  function.documentation = syntax::comment_above(definition.node->location);
  function.location = definition.function()->signature;
  function.body = context.finish(joined(inputs.variables, inputs.leaves), results);
  return {inputs.sizes.empty() ? std::move(function) : ir::specialise(function, inputs.sizes),
          std::move(inputs.tensors), std::move(inputs.sizes)};
}

}  // namespace

std::optional<Value> check_definition(Context& context, const Definition& definition) {
  std::optional<Value> result;
  const syntax::Function* function = definition.function();
  const auto at = context.at(function != nullptr ? function->signature : definition.node->location);
  const Override certain(context.is_certain, true);
  const Override alive(context.is_dead, false);
  const Override effects(context.forbids_effects, "");
  const Override in_order(context.is_accumulating, false);
  context.builder.open();
  if (function == nullptr) {
    Matcher(context, "").resolve(definition, {});
  } else if (std::ranges::all_of(function->parameters, [&](const auto& parameter) {
               return function->is_exported || parameter.annotation;
             })) {
    std::optional<Inputs> inputs;
    {
      Signature signature(context, definition);
      signature.may_compute_sizes = !function->is_exported;
      signature.resolve();
      if (function->is_exported || !signature.is_generic()) inputs = signature.inputs(std::nullopt);
    }
    if (inputs) result = call_entry(context, definition, *inputs);
  }
  context.builder.close();
  return result;
}

Definition as_entry(const Context& context, const Value& value, const std::string& name) {
  if (value.as<Definition>() != nullptr && value.is_function()) return *value.as<Definition>();
  context.fail(fmt::format("`{}` is not a function defined with `def`: it is {}", name, type_name(value)),
               help(value.is_function() ? "wrap it in a `def` that names its parameters" : ""));
}

ir::Function elaborate_for_all_sizes(Context& context, const Definition& function) {
  return elaborate(context, function, {}, std::nullopt).function;
}

Call elaborate_call(Context& context, const Definition& function, const std::vector<Argument>& arguments,
                    Missing missing) {
  return elaborate(context, function, arguments, missing);
}

}  // namespace tdl::frontend
