#include "frontend/elaborate/complex.h"

#include <algorithm>

#include "frontend/elaborate/calls.h"
#include "frontend/elaborate/names.h"
#include "frontend/elaborate/numbers.h"
#include "frontend/elaborate/trees.h"
#include "frontend/elaborate/type_name.h"
#include "frontend/suggestions.h"

namespace tdl::frontend {
namespace {

bool is_named(const Value& value, std::string_view name) {
  return value.aggregate() != nullptr && value.aggregate()->name == name;
}

Value map_named(const Value& value, std::string_view name,
                const std::function<Value(const Value&)>& transform) {
  if (is_named(value, name)) return transform(value);
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr) return value;
  Values children;
  for (const Value& child : aggregate->children) children.push_back(map_named(child, name, transform));
  return aggregate->with_children(std::move(children));
}

/// Data stays data, so that it can be an argument or a constant.
ir::Value pairs_of(Context& context, const ir::Value& real, const ir::Value& imaginary) {
  const std::array parts{data_of(real), data_of(imaginary)};
  if (parts[0] && parts[1]) {
    std::vector<std::int64_t> shape = parts[0]->shape;
    shape.push_back(2);
    const Tensor pairs = Tensor::allocate(real.element(), shape);
    for (std::int64_t k = 0, count = pairs.count(); k < count; ++k) pairs.set(k, parts[k % 2]->get(k / 2));
    return make_data(pairs);
  }
  ir::Builder& builder = context.builder;
  context.check_rank(real.type().rank() + 1);
  return builder.tabulate(real.type().shape, [&](const ir::Sizes& index) {
    return builder.stack({builder.read(real, index), builder.read(imaginary, index)});
  });
}

ir::Value part_of(Context& context, const ir::Value& pairs, std::int64_t which) {
  if (const std::optional<Tensor> data = data_of(pairs)) {
    const Tensor part = Tensor::allocate(data->element, {data->shape.begin(), data->shape.end() - 1});
    for (std::int64_t k = 0, count = part.count(); k < count; ++k) part.set(k, data->get(2 * k + which));
    return make_data(part);
  }
  const ir::Sizes& shape = pairs.type().shape;
  return context.builder.tabulate({shape.begin(), shape.end() - 1}, [&](ir::Sizes index) {
    index.emplace_back(which);
    return context.builder.read(pairs, std::move(index));
  });
}

}  // namespace

bool is_complex(const Value& value) { return is_named(value, complex_name); }

bool is_interleaved(const Value& value) { return is_named(value, interleaved_name); }

bool holds_complex(const Value& value) {
  return is_complex(value) ||
         (value.aggregate() != nullptr && std::ranges::any_of(value.aggregate()->children, holds_complex));
}

const Numeric* real_part(const Value& value) {
  return is_complex(value) ? value.aggregate()->children[0].numeric() : value.numeric();
}

Element element_of(const Value& tensor) {
  Element element = real_part(tensor)->element();
  element.is_complex = is_complex(tensor);
  return element;
}

Value make_complex(const Numeric& real, const Numeric& imaginary) {
  return Aggregate{{real, imaginary}, false, std::string(complex_name), {"real", "imag"}};
}

Value as_complex(Context& context, const Value& value) {
  if (value.numeric() == nullptr) return value;
  Numeric real = *value.numeric();
  if (!real.is_typed() && real.value.element() != ElementType::boolean)
    real = convert(context, real, {ElementType::f64, Typing::untyped});
  if (!is_float(real.value.element())) {
    context.fail(fmt::format("{} cannot become complex", type_name(value)),
                 help("types never convert silently: cast it with `c64(x)`"));
  }
  const std::optional<Tensor> data = data_of(real.value);
  if (!data) return make_complex(real, real.with(context.builder.zeros(real.value.type())));
  const Tensor zeros = Tensor::allocate(data->element, data->shape);
  std::fill_n(zeros.data.get(), zeros.bytes(), std::byte{});
  return make_complex(real, real.with(make_data(zeros)));
}

Value promoted(Context& context, const Value& value, const Value& model) {
  if (is_complex(model)) return as_complex(context, value);
  const Aggregate* aggregate = value.aggregate();
  if (aggregate == nullptr || !holds_complex(model) || !same_layout(*aggregate, *model.aggregate()))
    return value;
  Values children;
  for (std::size_t k = 0; k < aggregate->children.size(); ++k)
    children.push_back(promoted(context, aggregate->children[k], model.aggregate()->children[k]));
  return aggregate->with_children(std::move(children));
}

void promote_together(Context& context, std::span<Value> values) {
  if (std::ranges::none_of(values, holds_complex)) return;
  for (const Value& value : values.subspan(1)) values[0] = promoted(context, values[0], value);
  for (Value& value : values.subspan(1)) value = promoted(context, value, values[0]);
}

Value map_complex(const Value& value, const std::function<Value(const Value&)>& transform) {
  return holds_complex(value) ? map_named(value, complex_name, transform) : value;
}

Value apply_to_complex(Context& context, ir::Primitive primitive, std::span<const Value> operands,
                       std::string_view name) {
  const std::span<const Value> values = operands.subspan(primitive == ir::Primitive::select ? 1 : 0);
  std::vector<Numeric> parts;
  std::vector<std::string> types;
  for (const Value& value : values) {
    parts.push_back(*real_part(value));
    types.push_back(type_name(value));
  }
  const std::string cannot = fmt::format("cannot apply `{}` to {}", name, join(types, " and "));
  const Global* rule = context.modules.prelude().find(fmt::format("_complex_{}", ir::name_of(primitive)));
  if (rule == nullptr || (primitive == ir::Primitive::select && is_complex(operands[0])))
    context.fail(cannot, help("it is for real numbers: take `real(z)`, `imag(z)` or `abs(z)`"));
  if (!common_element(parts)) {
    context.fail(cannot, help("types never convert silently: c64 goes with f32, and c128 with f64"));
  }
  // A function such as `abs` is entered again, for the parts.
  const Override guarded(context.guards, context.guards + 1);
  return call(context, value_of(context, *rule), {{operands.begin(), operands.end()}});
}

Value make_interleaved(const Numeric& pairs) {
  return Aggregate{{pairs}, false, std::string(interleaved_name), {"pairs"}};
}

Value interleaved(Context& context, const Value& value) {
  return map_complex(value, [&](const Value& tensor) {
    const std::vector<Numeric> parts = leaves_of(tensor);
    return make_interleaved({pairs_of(context, parts[0].value, parts[1].value), parts[0].typing});
  });
}

Value separated(Context& context, const Value& value) {
  return map_named(value, interleaved_name, [&](const Value& tensor) {
    const Numeric pairs = leaves_of(tensor).front();
    return make_complex({part_of(context, pairs.value, 0), pairs.typing},
                        {part_of(context, pairs.value, 1), pairs.typing});
  });
}

}  // namespace tdl::frontend
