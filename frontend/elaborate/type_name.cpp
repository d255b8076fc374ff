#include "frontend/elaborate/type_name.h"

#include <fmt/core.h>

#include "base/complex.h"
#include "frontend/elaborate/complex.h"
#include "frontend/modules.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

constexpr std::size_t most_listed = 12;

bool is_name(const syntax::Node& node, std::string_view name) {
  return node && node->as<syntax::Name>() != nullptr && node->as<syntax::Name>()->text == name;
}

std::string struct_argument(const Aggregate& value, std::string_view parameter);

/// What `parameter` is, if it stands alone in the annotation that `value` has. The first `outer` axes of
/// `value` are an enclosing array's.
std::string argument_in(const syntax::Annotation& annotation, const Value& value, std::size_t outer,
                        std::string_view parameter) {
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr && value.numeric() == nullptr) return "";
  const ir::Sizes shape = aggregate != nullptr ? array_shape(*aggregate) : value.numeric()->shape();
  for (std::size_t axis = 0; axis < annotation.shape.size() && outer + axis < shape.size(); ++axis) {
    if (is_name(annotation.shape[axis], parameter)) return to_string(shape[outer + axis]);
  }
  if (real_part(value) != nullptr)
    return is_name(annotation.head, parameter) ? type_name(element_of(value)) : "";
  for (std::size_t k = 0; k < annotation.arguments.size() && aggregate->definition; ++k) {
    const std::vector<std::string>& inner = aggregate->definition->structure()->parameters;
    if (k < inner.size() && is_name(annotation.arguments[k], parameter))
      return struct_argument(*aggregate, inner[k]);
  }
  for (std::size_t k = 0; k < annotation.elements.size() && k < aggregate->children.size(); ++k) {
    std::string found =
        argument_in(annotation.elements[k], aggregate->children[k], aggregate->array_rank, parameter);
    if (!found.empty()) return found;
  }
  return "";
}

std::string struct_argument(const Aggregate& value, std::string_view parameter) {
  const std::vector<syntax::Parameter>& fields = value.definition->structure()->fields;
  for (std::size_t k = 0; k < fields.size(); ++k) {
    if (!fields[k].annotation) continue;
    std::string found = argument_in(*fields[k].annotation, value.children[k], value.array_rank, parameter);
    if (!found.empty()) return found;
  }
  return "";
}

std::string listed(const Aggregate& aggregate, const std::function<std::string(const Value&)>& text_of) {
  std::vector<std::string> parts;
  for (std::size_t k = 0; k < aggregate.children.size() && k < most_listed; ++k) {
    parts.push_back((aggregate.is_tuple ? "" : aggregate.fields[k] + ": ") + text_of(aggregate.children[k]));
  }
  if (aggregate.children.size() > most_listed) parts.emplace_back("…");
  if (!aggregate.is_tuple) return fmt::format("{{{}}}", join(parts, ", "));
  return fmt::format("({}{})", join(parts, ", "), parts.size() == 1 ? "," : "");
}

std::string name_inside(const Value& value, std::size_t outer) {
  const auto own_axes = [&](const ir::Sizes& shape) {
    return shape_text({shape.begin() + std::ptrdiff_t(std::min(outer, shape.size())), shape.end()});
  };
  if (const Numeric* tensor = real_part(value))
    return type_name(element_of(value)) + own_axes(tensor->shape());
  if (is_interleaved(value)) {
    const ir::Type pairs = ir_leaves(value).front().type();
    return std::string(complex_name_of(pairs.element)) +
           own_axes({pairs.shape.begin(), pairs.shape.end() - 1});
  }
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr) return type_name(value);

  std::string name = aggregate->name;
  if (name.empty()) {
    name = listed(*aggregate, [&](const Value& child) { return name_inside(child, aggregate->array_rank); });
  } else if (aggregate->definition && !aggregate->definition->structure()->parameters.empty()) {
    std::vector<std::string> arguments;
    for (const std::string& parameter : aggregate->definition->structure()->parameters) {
      const std::string argument = struct_argument(*aggregate, parameter);
      arguments.push_back(argument.empty() ? "_" : argument);
    }
    name += fmt::format("<{}>", join(arguments, ", "));
  }
  return name + own_axes(array_shape(*aggregate));
}

}  // namespace

std::string shape_text(const ir::Sizes& shape) {
  std::vector<std::string> sizes;
  for (const ir::Size& size : shape) sizes.push_back(to_string(size));
  return shape.empty() ? "" : fmt::format("[{}]", join(sizes, ", "));
}

std::string type_name(Element element) {
  if (element.is_complex)
    return std::string(element.is_typed() ? complex_name_of(element.type) : "untyped complex");
  if (element.is_typed() || element.type == ElementType::boolean) return std::string(name_of(element.type));
  return is_float(element.type) ? "untyped float" : "untyped integer";
}

std::string type_name(const Value& value) {
  if (value.numeric() != nullptr || value.aggregate() != nullptr) return name_inside(value, 0);
  if (value.is_function()) return "a function";
  if (value.as<Text>() != nullptr) return "a string";
  if (value.as<None>() != nullptr) return "none";
  if (value.as<Unusable>() != nullptr) return "unusable data";
  if (const auto* module = value.as<const Module*>()) return fmt::format("the module `{}`", (*module)->name);
  return fmt::format("the type {}", spell(value));
}

std::string spell(const Value& value) {
  if (const Numeric* number = value.numeric()) {
    if (const auto constant = number->value.constant()) return to_string(*constant);
    const bool is_size =
        number->value.is_scalar() && number->value.element() == ElementType::i64 && !number->is_typed();
    if (is_size) return to_string(ir::Size(number->value));
  }
  if (value.tuple() != nullptr) return listed(*value.aggregate(), spell);
  if (const auto* text = value.as<Text>()) return fmt::format("\"{}\"", text->text);
  if (const auto* element = value.as<Element>()) return type_name(*element);
  if (const auto* definition = value.as<Definition>(); definition && definition->structure()) {
    return definition->structure()->name;
  }
  return type_name(value);
}

}  // namespace tdl::frontend
