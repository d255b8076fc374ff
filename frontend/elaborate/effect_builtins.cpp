// The built-ins that touch the world: `assert`, `print`, `save`, `plot`, `load` and those of `dist`.
#include <algorithm>

#include "frontend/elaborate/builtins.h"
#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/stored.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

void add_to_message(Context& context, const Value& part, std::vector<MessagePart>& message) {
  const Numeric* number = part.numeric();
  if (const auto* text = part.as<Text>()) {
    message.emplace_back(text->text);
  } else if (number != nullptr && number->value.is_scalar() && is_integer(number->value.element())) {
    message.emplace_back(as_integer(context, part, ""));
  } else if (const Values* items = part.tuple()) {
    message.emplace_back("(");
    for (const Value& item : *items) {
      if (&item != items->data()) message.emplace_back(", ");
      add_to_message(context, item, message);
    }
    message.emplace_back(items->size() == 1 ? ",)" : ")");
  } else {
    message.emplace_back(spell(part));
  }
}

/// `_assert(condition, parts)`. The library's assertions are its type errors: they have no prefix, and one
/// that is false for all inputs fails at compile time wherever it stands.
Value assertion(Context& context, Arguments& arguments) {
  const Numeric condition = as_condition(context, arguments.positional[0], "the condition of `assert`");
  if (ir::is_constant(condition.value, 1)) return make_tuple({});
  const Values& parts = *arguments.positional[1].tuple();
  const bool is_from_library = context.activation->is_from_library;
  std::vector<MessagePart> message;
  if (!is_from_library) message.emplace_back(parts.empty() ? "assertion failed" : "assertion failed: ");
  for (const Value& part : parts) add_to_message(context, part, message);
  const auto now = context.insist(is_from_library && condition.is_compile_time());
  context.check_with_notes(condition.value, std::move(message));
  return make_tuple({});
}

Value perform(Context& context, Effect::Kind kind, std::string_view name, const Values& values) {
  Effect effect{kind};
  ir::Values leaves;
  for (const Value& value : values) {
    // A plot draws the two parts of a complex vector.
    const Value typed = settle(context, value);
    effect.arguments.push_back(
        structure_of(kind == Effect::Kind::plot ? typed : interleaved(context, typed), leaves));
  }
  context.perform(std::move(effect), std::move(leaves), name);
  return make_tuple({});
}

void require(const Context& context, bool holds, std::string_view rule, const Value& value) {
  if (!holds) context.fail(fmt::format("{}, but it is {}", rule, type_name(value)));
}

void require_path(const Context& context, const Value& path) {
  const auto is_piece = [](const Value& piece) { return piece.as<Text>() != nullptr || is_scalar(piece); };
  require(
      context,
      path.as<Text>() != nullptr || (path.tuple() != nullptr && std::ranges::all_of(*path.tuple(), is_piece)),
      "a path must be a string, or a tuple of strings and scalars to join", path);
}

Value print(Context& context, Arguments& arguments) {
  return perform(context, Effect::Kind::print, "print", arguments.positional);
}

Value save(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  require_path(context, given[0]);
  require(context, given[1].numeric() != nullptr || given[1].aggregate() != nullptr,
          "the value to save must be a tensor, tuple or struct", given[1]);
  return perform(context, Effect::Kind::save, "save", given);
}

Value plot(Context& context, Arguments& arguments) {
  const Values& given = arguments.positional;
  const auto are_vectors = [](const Value& value) {
    const std::vector<Numeric> leaves = leaves_of(value);
    return !leaves.empty() &&
           std::ranges::all_of(leaves, [](const Numeric& leaf) { return leaf.shape().size() == 1; });
  };
  require(context, are_vectors(given[0]), "what `plot` draws must be a vector, or a tuple or struct of them",
          given[0]);
  require(context, given[1].as<None>() != nullptr || (given[1].numeric() != nullptr && are_vectors(given[1])),
          "`x` of `plot` must be a vector or none", given[1]);
  if (given[2].as<None>() == nullptr) require_path(context, given[2]);
  require(context, given[3].as<Text>() != nullptr, "`title` of `plot` must be a string", given[3]);
  as_condition(context, given[4], "`log_y` of `plot`");
  return perform(context, Effect::Kind::plot, "plot", given);
}

Value load(Context& context, Arguments& arguments) {
  const auto* path = arguments.positional[0].as<Text>();
  require(context, path != nullptr,
          "`load` reads its file when the program is compiled, so the path must be a string",
          arguments.positional[0]);
  const Numeric* flag = arguments.positional[1].numeric();
  require(context,
          flag != nullptr && flag->is_compile_time() && flag->value.element() == ElementType::boolean,
          "`bytes` of `load` must be `true` or `false`", arguments.positional[1]);
  try {
    return stored_value(context, context.modules.data(path->text, *context.builder.location.file,
                                                      ir::is_constant(flag->value, 1)));
  } catch (Error& error) {
    if (context.effect_count > 0)
      error.diagnostics[0].notes.push_back(
          {Note::Kind::note, "`load` reads its file when the program is compiled, before any `save`"});
    throw;
  }
}

/// `_rank_and_size()`.
Value rank_and_size(Context& context, Arguments&) {
  return tuple_of_sizes(ir::as_sizes(results_of(context.join)));
}

/// `_all_reduce(name, tree)`, for the function that the user knows as `name`.
Value all_reduce(Context& context, Arguments& arguments) {
  const std::string& name = arguments.positional[0].as<Text>()->text;
  const Value tree = settle(context, arguments.positional[1]);
  require(context, tree.numeric() != nullptr || tree.aggregate() != nullptr,
          fmt::format("the argument of `{}` must be a tensor, tuple or struct", name), tree);
  context.begin_effect(name);
  return with_leaves(tree, context.builder.all_reduce(ir_leaves(tree)));
}

}  // namespace

std::span<const BuiltinFunction> effect_builtins() {
  static constexpr auto table = std::to_array<BuiltinFunction>({{"_assert", assertion},
                                                                {"_print", print},
                                                                {"_save", save},
                                                                {"_plot", plot},
                                                                {"_load", load},
                                                                {"_rank_and_size", rank_and_size},
                                                                {"_all_reduce", all_reduce}});
  return table;
}

}  // namespace tdl::frontend
