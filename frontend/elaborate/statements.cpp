#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/entry.h"
#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/matcher.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"
#include "frontend/syntax/free_names.h"

namespace tdl::frontend {
namespace {

void bind_unusable(Context& context, const syntax::Syntax& statement) {
  const auto* let = statement.as<syntax::Let>();
  if (let == nullptr) return;
  for (const syntax::Pattern* name : syntax::names_in(let->pattern)) {
    context.frame->declare(name->name, Unusable{},
                           let->is_variable ? Variable::Kind::variable : Variable::Kind::constant,
                           &name->location);
  }
}

void bind_name(Context& context, const syntax::Pattern& name, Value value, Variable::Kind kind) {
  introduce(context, name.name, value);
  context.observe(name.location, value);
  if (kind == Variable::Kind::variable) {
    value = map_leaves(value, [](Numeric leaf) {
      if (!leaf.is_typed()) leaf.met = std::make_shared<std::optional<ElementType>>();
      return leaf;
    });
    value = map_complex(value, [](const Value& tensor) {
      const std::vector<Numeric> parts = leaves_of(tensor);
      return make_complex(parts[0], {parts[1].value, parts[1].typing, parts[0].met});
    });
  }
  context.frame->declare(name.name, std::move(value), kind, &name.location);
}

void define(Context& context, const syntax::Node& statement, const std::string& name) {
  const Definition definition = capture(context, statement);
  context.frame->declare(name, definition, Variable::Kind::constant, &statement->location);
  const bool is_checking =
      context.errors != nullptr && (context.activation == nullptr || context.activation->depth == 1);
  if (is_checking) check_definition(context, definition);
}

}  // namespace

void introduce(Context& context, std::string_view name, const Value& value) {
  context.suggest_name(value, name);
  // Widening a narrow integer here lets it be a size in shapes that leave an inner region.
  const Numeric* number = value.numeric();
  if (number != nullptr && number->value.is_scalar() && is_integer(number->value.element())) {
    context.suggest_name(number->with(context.builder.cast(number->value, ElementType::i64)), name);
  }
}

const Values& unpack(const Context& context, const Value& value, std::size_t count) {
  const Aggregate* tuple = value.aggregate();
  if (tuple == nullptr || !tuple->is_tuple) {
    context.fail(fmt::format("only a tuple can be unpacked, but this is {}", type_name(value)),
                 help(tuple != nullptr ? "read its fields by name"
                      : value.numeric() != nullptr && !value.numeric()->value.is_scalar()
                          ? "index it, as in `(x[0], x[1])`, or write `tuple(x)`"
                          : ""));
  }
  if (tuple->children.size() != count) {
    context.fail(fmt::format("cannot unpack {} into {}: it is {}", counted(tuple->children.size(), "element"),
                             counted(count, "name"), type_name(value)));
  }
  return tuple->children;
}

void bind_pattern(Context& context, const syntax::Pattern& pattern, const Value& value, Variable::Kind kind) {
  if (pattern.name == "_") return;
  if (!pattern.name.empty()) return bind_name(context, pattern, value, kind);
  const Values& parts = unpack(context, value, pattern.elements.size());
  for (std::size_t k = 0; k < parts.size(); ++k) bind_pattern(context, pattern.elements[k], parts[k], kind);
}

Value evaluate_binding(Context& context, const syntax::Let& let) {
  Value value = evaluate(context, let.value);
  if (!let.annotation) return value;
  Matcher matcher(context, "", Matcher::Sizes::checked_when_run);
  return matcher.conform(matcher.resolve(*let.annotation), value, syntax::excerpt(let.pattern.location));
}

void require_unit(Context& context, const Value& value, const syntax::Node& source) {
  if (value.is_unit()) return;
  const syntax::Syntax* last = source.get();
  while (last->as<syntax::Block>() != nullptr) last = last->as<syntax::Block>()->statements.back().get();
  std::string_view advice = "bind it with `let`, assign it, or discard it with `let _ = …`";
  if (last->as<syntax::Comparison>() != nullptr) advice = "an assignment is `=`";
  std::string_view after = std::string_view(last->location.file->text).substr(last->location.end);
  after.remove_prefix(std::min(after.find('\n'), after.size()));
  const std::string_view next = after.substr(std::min(after.find_first_not_of(" \t\n"), after.size()));
  if (next.starts_with('+') || next.starts_with('-') || syntax::text_of(last->location).starts_with("- "))
    advice = "to continue a line, put the operator at its end";
  context.fail_at(last->location,
                  fmt::format("this value, {}, is dropped: only `()` may be", type_name(value)),
                  help(advice));
}

Value execute(Context& context, const syntax::Node& statement, bool is_last) {
  const auto* function = statement->as<syntax::Function>();
  if (const auto* let = statement->as<syntax::Let>()) {
    const auto at = context.at(statement->location);
    bind_pattern(context, let->pattern, evaluate_binding(context, *let),
                 let->is_variable ? Variable::Kind::variable : Variable::Kind::constant);
  } else if (function != nullptr && !function->name.empty()) {
    if (function->is_exported && context.frame != &context.outermost) {
      context.fail_at(function->signature, "only a function at the top of a file can be exported");
    }
    define(context, statement, function->name);
  } else if (const auto* structure = statement->as<syntax::Struct>()) {
    define(context, statement, structure->name);
  } else if (statement->as<syntax::Import>() != nullptr) {
    context.fail_at(statement->location, "an import stands at the top of a file");
  } else {
    Value value = evaluate(context, statement);
    if (is_last) return value;
    require_unit(context, value, statement);
  }
  return make_tuple({});
}

Value evaluate_block(Context& context, const syntax::Block& block) {
  Frame& frame = *context.frame;
  const std::size_t outer = frame.size();
  const Scope scope(frame);
  Value result = make_tuple({});
  for (const syntax::Node& statement : block.statements) {
    const bool is_last = &statement == &block.statements.back();
    if (!is_last && syntax::always_jumps(statement)) {
      const auto at = context.at((&statement)[1]->location);
      context.warn("this is never reached: the statement before it always jumps away");
    }
    if (context.attempt([&] { result = execute(context, statement, is_last); })) continue;
    if (is_last || statement->jumps.any()) throw AlreadyReported{};
    bind_unusable(context, *statement);
  }
  return outlive(result, frame.variable_leaves(outer));
}

}  // namespace tdl::frontend
