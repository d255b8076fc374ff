#include "frontend/elaborate/type.h"

#include <algorithm>

#include "frontend/elaborate/complex.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

Type type_inside(const Value& value, std::size_t outer_rank) {
  const auto own_axes = [&](const ir::Sizes& shape) {
    return ir::Sizes(shape.begin() + std::ptrdiff_t(outer_rank), shape.end());
  };
  if (const Numeric* tensor = real_part(value)) {
    return {.kind = Type::Kind::tensor, .element = element_of(value), .shape = own_axes(tensor->shape())};
  }
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr) return {};
  Type type{.kind = Type::Kind::aggregate, .layout = aggregate->with_children({})};
  type.spelling = aggregate->name.empty() ? type_name(value) : aggregate->name;
  if (aggregate->array_rank > outer_rank) type.shape = own_axes(array_shape(*aggregate));
  for (const Value& child : aggregate->children)
    type.children.push_back(type_inside(child, aggregate->array_rank));
  return type;
}

Value instantiate_inside(const Type& type, ir::Sizes axes,
                         const std::function<ir::Value(const ir::Type&)>& leaf) {
  axes.insert(axes.end(), type.shape.begin(), type.shape.end());
  if (type.kind == Type::Kind::tensor) {
    if (type.element.is_complex) axes.emplace_back(2);
    const Numeric tensor{leaf({type.element.type, std::move(axes)})};
    return type.element.is_complex ? make_interleaved(tensor) : tensor;
  }
  Aggregate aggregate = type.layout;
  aggregate.array_rank = axes.size();
  for (const Type& child : type.children) aggregate.children.push_back(instantiate_inside(child, axes, leaf));
  return aggregate;
}

}  // namespace

bool Type::is_generic() const {
  return kind == Kind::any || is_bare || element_variable || !element.is_typed() || !spreads.empty() ||
         std::ranges::any_of(children, &Type::is_generic);
}

std::string to_string(const Type& type) {
  std::vector<std::string> sizes;
  for (const ir::Size& size : type.shape) sizes.push_back(to_string(size));
  for (std::size_t k = type.spreads.size(); k-- > 0;) {
    sizes.insert(sizes.begin() + std::ptrdiff_t(type.spreads[k].position),
                 fmt::format("*{}", type.spreads[k].name));
  }
  const std::string head = type.kind == Type::Kind::aggregate ? type.spelling
                           : type.element_variable            ? type.element_variable.name()
                                                              : type_name(type.element);
  return sizes.empty() ? head : fmt::format("{}[{}]", head, join(sizes, ", "));
}

Type type_of(const Value& value) { return type_inside(value, 0); }

Value instantiate(const Type& type, const std::function<ir::Value(const ir::Type&)>& leaf) {
  return instantiate_inside(type, {}, leaf);
}

}  // namespace tdl::frontend
