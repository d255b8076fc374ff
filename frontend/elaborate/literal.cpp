#include "frontend/elaborate/literal.h"

#include <algorithm>

#include "frontend/elaborate/evaluate.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/trees.h"
#include "frontend/syntax/parser.h"
#include "frontend/syntax/source.h"

namespace tdl::frontend {
namespace {

std::string_view name_in(const syntax::Node& node) {
  return node->as<syntax::Name>() != nullptr ? std::string_view(node->as<syntax::Name>()->text) : "";
}

bool is_number(const syntax::Node& node) {
  return node->as<syntax::Number>() != nullptr || name_in(node) == "inf" || name_in(node) == "nan";
}

bool is_type(const syntax::Node& node) {
  return element_type_named(name_in(node)) || name_in(node) == "c64" || name_in(node) == "c128";
}

bool is_literal(const syntax::Node& node) {
  if (const auto* sum = node->as<syntax::Binary>()) {
    const auto* imaginary = sum->right->as<syntax::Number>();
    return sum->op <= syntax::Operator::subtract && imaginary != nullptr && imaginary->is_imaginary &&
           is_literal(sum->left);
  }
  if (const auto* unary = node->as<syntax::Unary>())
    return unary->op == syntax::Operator::negate && is_number(unary->operand);
  if (const auto* tuple = node->as<syntax::Tuple>()) return std::ranges::all_of(tuple->items, is_literal);
  if (const auto* array = node->as<syntax::Array>()) return std::ranges::all_of(array->items, is_literal);
  if (const auto* call = node->as<syntax::Call>()) {
    if (is_type(call->callee)) return call->arguments.size() == 1 && is_literal(call->arguments[0]);
    return !name_in(call->callee).empty() &&
           std::ranges::all_of(call->arguments, [](const syntax::Node& argument) {
             return argument->as<syntax::Keyword>() != nullptr &&
                    is_literal(argument->as<syntax::Keyword>()->value);
           });
  }
  return is_number(node) || node->as<syntax::String>() != nullptr || node->as<syntax::None>() != nullptr ||
         is_type(node);
}

Value evaluate_literal(Context& context, const syntax::Node& node);

Values evaluate_literals(Context& context, const syntax::Nodes& nodes) {
  Values values;
  for (const syntax::Node& node : nodes) values.push_back(evaluate_literal(context, node));
  return values;
}

/// A struct need not be in scope: like a file's record, it converts by its fields' names.
Value evaluate_literal(Context& context, const syntax::Node& node) {
  const auto at = context.at(node->location);
  if (const auto* tuple = node->as<syntax::Tuple>())
    return make_tuple(evaluate_literals(context, tuple->items));
  if (const auto* array = node->as<syntax::Array>())
    return stack(context, evaluate_literals(context, array->items));
  const auto* call = node->as<syntax::Call>();
  if (call == nullptr || is_type(call->callee)) return evaluate(context, node);
  Aggregate record{.is_tuple = false, .name = std::string(name_in(call->callee)), .is_stored = true};
  for (const syntax::Node& argument : call->arguments) {
    record.fields.push_back(argument->as<syntax::Keyword>()->name);
    record.children.push_back(evaluate_literal(context, argument->as<syntax::Keyword>()->value));
  }
  return record;
}

}  // namespace

std::optional<Value> literal_value(Context& context, const std::string& text) {
  syntax::Nodes statements;
  try {
    statements = syntax::parse(syntax::make_source("<argument>", text));
  } catch (const Error&) {
    return std::nullopt;
  }
  if (statements.size() != 1 || !is_literal(statements[0])) return std::nullopt;
  const Module bare;
  Frame frame(bare);
  const Override in_frame(context.frame, &frame);
  return evaluate_literal(context, statements[0]);
}

}  // namespace tdl::frontend
