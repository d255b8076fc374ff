// The built-ins that inspect and make values.
#include "frontend/elaborate/builtins.h"

#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/operators.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

std::span<const Value> after_first(const Arguments& arguments) {
  return std::span(arguments.positional).subspan(1);
}

/// Of a complex tensor, the real part.
const Numeric& as_tensor(const Context& context, const Value& value) {
  if (real_part(value) == nullptr) {
    context.fail(
        fmt::format("`{}` needs a tensor, but was given {}", context.library_entry(), type_name(value)),
        help(value.aggregate() != nullptr ? "`map_leaves(f, tree)` applies a function to each leaf" : ""));
  }
  return *real_part(value);
}

/// `_primitive(name, operands…)`.
Value primitive(Context& context, Arguments& arguments) {
  const std::string& name = arguments.positional[0].as<Text>()->text;
  auto found = ir::Primitive::add;
  while (found < ir::Primitive::select && ir::name_of(found) != name) found = ir::Primitive(int(found) + 1);
  ensure(found != ir::Primitive::select || name == "where", "the library names an unknown primitive");
  return apply_primitive(context, found, after_first(arguments), name);
}

/// `_elementwise(f, operands…)`: one map of a scalar function, with broadcasting, leaf by leaf.
Value elementwise(Context& context, Arguments& arguments) {
  const std::string_view name = context.library_entry();
  const auto on_real = [&](std::span<const Numeric> leaves) {
    Numeric result;
    const ir::Value all =
        context.builder.tabulate(broadcast_shape(context, leaves, name), [&](const ir::Sizes& index) {
          Values scalars;
          for (const Numeric& leaf : leaves)
            scalars.emplace_back(leaf.with(read_broadcast(context.builder, leaf.value, index)));
          result = as_tensor(context, call(context, arguments.positional[0], {std::move(scalars)}));
          return result.value;
        });
    return result.with(all);
  };
  return zip_leaves(context, after_first(arguments), name, on_real, [&](std::span<const Value> tensors) {
    return call(context, arguments.positional[0], {{tensors.begin(), tensors.end()}});
  });
}

/// `_unified(tensors)`: the tuple with the one element type that its tensors take when they meet.
Value unified(Context& context, Arguments& arguments) {
  std::vector<Numeric> tensors;
  Values items = *arguments.positional[0].tuple();
  promote_together(context, items);
  for (const Value& item : items) tensors.push_back(as_tensor(context, item));
  const Element element = operand_element(context, ir::Primitive::minimum, tensors, context.library_entry());
  return map_leaves(make_tuple(items), [&](const Numeric& leaf) { return convert(context, leaf, element); });
}

Value shape(Context& context, Arguments& arguments) {
  const Value& value = arguments.positional[0];
  const bool is_array = value.aggregate() != nullptr && value.aggregate()->array_rank > 0;
  return tuple_of_sizes(is_array ? array_shape(*value.aggregate()) : as_tensor(context, value).shape());
}

Value length(Context& context, Arguments& arguments) {
  const Value& value = arguments.positional[0];
  if (value.tuple() != nullptr) return untyped(ir::Size(std::ssize(*value.tuple())));
  const ir::Sizes axes = value.aggregate() != nullptr ? array_shape(*value.aggregate())
                         : value.numeric() != nullptr ? value.numeric()->shape()
                                                      : ir::Sizes{};
  if (axes.empty())
    context.fail(fmt::format("{} has no length: it is not a tuple, and has no axes", type_name(value)));
  return untyped(axes[0]);
}

Value dtype(Context& context, Arguments& arguments) {
  Element element = as_tensor(context, arguments.positional[0]).element();
  element.is_complex = is_complex(arguments.positional[0]);
  return element.type == ElementType::boolean ? Element{element.type} : element;
}

Value kind(Context& context, Arguments& arguments) {
  const Value value = usable(context, arguments.positional[0]);
  if (const Numeric* number = real_part(value))
    return Text{number->value.is_scalar() && !number->is_typed() ? "number" : "tensor"};
  if (const Aggregate* aggregate = value.aggregate()) return Text{aggregate->is_tuple ? "tuple" : "struct"};
  if (value.is_function()) return Text{"function"};
  if (value.as<const Module*>() != nullptr) context.fail(fmt::format("{} is not a value", type_name(value)));
  return Text{value.as<None>() != nullptr ? "none" : value.as<Text>() != nullptr ? "string" : "type"};
}

/// `_is_plain_tuple(x)`: whether it is a tuple, and not an array of them.
Value is_plain_tuple(Context& /*context*/, Arguments& arguments) {
  return truth(arguments.positional[0].tuple() != nullptr);
}

/// `_axis(axis, rank)`: the axis, counted from the start.
Value axis(Context& context, Arguments& arguments) {
  const Value& given = arguments.positional[0];
  const std::int64_t rank = *constant_integer(arguments.positional[1]);
  const std::optional<std::int64_t> position = constant_integer(given);
  const std::string_view name = context.library_entry();
  const bool is_list =
      given.numeric() != nullptr && given.numeric()->shape().size() == 1 && !given.numeric()->is_typed();
  const std::vector<Note> advice =
      help(is_list                          ? "several axes are a tuple: `axis=(1, 3)`"
           : name == "max" || name == "min" ? fmt::format("to compare two values, write `{}imum(a, b)`", name)
                                            : "");
  if (!position)
    context.fail(fmt::format("an axis must be a compile-time integer, but this one is {}", type_name(given)),
                 advice);
  if (*position < -rank || *position >= rank) {
    context.fail(fmt::format("axis {} is out of range for a tensor of rank {}", *position, rank),
                 rank == 0 ? advice : std::vector<Note>{});
  }
  return untyped(ir::Size(*position < 0 ? *position + rank : *position));
}

/// `_size(n)`: an integer scalar, untyped.
Value size(Context& context, Arguments& arguments) {
  return untyped(as_size(context, arguments.positional[0], "a size"));
}

/// Sizes whose product wraps round could pass for the number of elements, and then index far past them.
void check_countable(Context& context, const ir::Sizes& shape) {
  if (shape.size() < 2) return;
  ir::Builder& builder = context.builder;
  ir::Value count = ir::constant(ElementType::f64, 1);
  for (const ir::Size& size : shape)
    count = builder.apply(ir::Primitive::multiply, {count, builder.cast(size.value(), ElementType::f64)});
  context.check(
      builder.apply(ir::Primitive::less_equal, {count, ir::constant(ElementType::f64, limits::elements)}),
      {"the new shape is past the limit of 2^56 elements"});
}

Value reshape(Context& context, Arguments& arguments) {
  const Numeric& tensor = as_tensor(context, arguments.positional[0]);
  ir::Sizes target;
  for (const Value& item : *arguments.positional[1].tuple())
    target.push_back(as_size(context, item, "a size"));
  context.check_rank(target.size());
  if (std::ranges::count(target, ir::Size(-1)) > 1)
    context.fail("`reshape` can infer only one size, but this shape has several -1");
  const std::string start = fmt::format("cannot reshape {} to {}: it has ",
                                        type_name(arguments.positional[0]), spell(arguments.positional[1]));
  const auto inferred = std::ranges::find(target, ir::Size(-1));
  if (inferred != target.end()) *inferred = 1;
  for (const ir::Size& size : target) context.check_size(size);
  context.check_element_count(target);

  const ir::Size count = product(tensor.shape());
  const ir::Size given = product(target);
  if (inferred != target.end()) *inferred = divide_exactly(count, given).value_or(floor_divide(count, given));
  const auto now = context.insist(count.constant() && given.constant());
  if (count != product(target)) check_countable(context, target);
  context.check(
      context.builder.apply(ir::Primitive::equal, {count.value(), product(target).value()}),
      {start, count, inferred != target.end() ? " elements, which is not a multiple of " : " elements, not ",
       given});
  return map_leaves(arguments.positional[0], [&](const Numeric& leaf) {
    return leaf.with(context.builder.reshape(leaf.value, target));
  });
}

/// `_adaptable(x)`: untyped whole numbers, marked as able to become any type.
Value adaptable(Context& /*context*/, Arguments& arguments) {
  return Numeric{arguments.positional[0].numeric()->value, Typing::adaptable};
}

Value leaves(Context& /*context*/, Arguments& arguments) {
  const std::vector<Numeric> all = leaves_of(arguments.positional[0]);
  return make_tuple({all.begin(), all.end()});
}

Value apply_to_leaves(Context& context, Arguments& arguments) {
  return zip_leaves(context, after_first(arguments), context.library_entry(),
                    [&](std::span<const Numeric> operands) {
                      return call(context, arguments.positional[0], {{operands.begin(), operands.end()}});
                    });
}

/// `_map_tensors(f, tree)`: as `map_leaves`, but `f` is given a complex tensor whole.
Value apply_to_tensors(Context& context, Arguments& arguments) {
  const auto apply = [&](auto tensors) { return call(context, arguments.positional[0], {{tensors[0]}}); };
  return zip_leaves(context, after_first(arguments), context.library_entry(), apply, apply);
}

/// `_complex(re, im)`, with broadcasting, leaf by leaf.
Value complex(Context& context, Arguments& arguments) {
  const auto on_real = [&](std::span<const Numeric> parts) {
    const Element element = operand_element(context, ir::Primitive::exp, parts, "complex");
    const ir::Sizes shape = broadcast_shape(context, parts, "complex");
    const auto stretched = [&](const Numeric& given) {
      Numeric part = convert(context, given, element);
      if (part.shape() == shape) return part;
      return part.with(context.builder.tabulate(
          shape, [&](const ir::Sizes& index) { return read_broadcast(context.builder, part.value, index); }));
    };
    const Numeric real = stretched(parts[0]);
    return make_complex(real, stretched(parts[1]));
  };
  return zip_leaves(context, arguments.positional, "complex", on_real, [&](std::span<const Value>) -> Value {
    context.fail("the parts of a complex number are real",
                 help("to combine complex ones, write `a + b * 1j`"));
  });
}

/// `_complex_type(T)`: the type whose parts are `T`.
Value complex_type(Context& /*context*/, Arguments& arguments) {
  const Element part = *arguments.positional[0].as<Element>();
  return Element{part.type, part.typing, true};
}

Value has_parts(Context& /*context*/, Arguments& arguments) {
  return truth(is_complex(arguments.positional[0]));
}

/// `_with_leaves(tree, items)`: the tree with each leaf replaced by the next item.
Value replace_leaves(Context& context, Arguments& arguments) {
  auto next = arguments.positional[1].tuple()->begin();
  return zip_leaves(context, std::span(arguments.positional).first(1), context.library_entry(),
                    [&](auto) { return *next++; });
}

Value is_constant(Context& /*context*/, Arguments& arguments) {
  const Numeric* number = arguments.positional[0].numeric();
  return truth(number != nullptr && number->value.constant());
}

/// `_proves(c)`: whether `c` is known to hold for all sizes, as a compile-time value.
Value proves(Context& /*context*/, Arguments& arguments) {
  return truth(ir::is_constant(arguments.positional[0].numeric()->value, 1));
}

Value name_type(Context& /*context*/, Arguments& arguments) {
  return Text{type_name(arguments.positional[0])};
}

}  // namespace

std::span<const BuiltinFunction> value_builtins() {
  static constexpr auto table = std::to_array<BuiltinFunction>({
      {"_primitive", primitive},
      {"_elementwise", elementwise},
      {"_unified", unified},
      {"_shape", shape},
      {"_len", length},
      {"_dtype", dtype},
      {"_kind", kind},
      {"_is_plain_tuple", is_plain_tuple},
      {"_axis", axis},
      {"_size", size},
      {"_reshape", reshape},
      {"_adaptable", adaptable},
      {"_leaves", leaves},
      {"_map_leaves", apply_to_leaves},
      {"_map_tensors", apply_to_tensors},
      {"_complex", complex},
      {"_complex_type", complex_type},
      {"_is_complex", has_parts},
      {"_with_leaves", replace_leaves},
      {"_is_constant", is_constant},
      {"_proves", proves},
      {"_type_name", name_type},
  });
  return table;
}

const BuiltinFunction* find_builtin(std::string_view name) {
  for (const auto table : {value_builtins(), derivative_builtins(), effect_builtins()}) {
    if (const auto found = std::ranges::find(table, name, &BuiltinFunction::name); found != table.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace tdl::frontend
