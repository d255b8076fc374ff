#include "backend/optimise/rolled_dots.h"

#include <algorithm>

#include "ir/product.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr std::size_t least_terms = 3;

Values addends_of(const Value& value, const Region& body) {
  if (!is_primitive(value, Primitive::add) || std::ranges::count(body.operations, value.op()) == 0)
    return {value};
  return joined(addends_of(value.op()->operands[0], body), addends_of(value.op()->operands[1], body));
}

/// The read that is the factor at `side` of each product in turn, as `index` counts them; or null.
Op rolled_read(const Values& products, std::size_t side, const Value& index) {
  const Operation& first = *products[0].op()->operands[side].op();
  const Operation& second = *products[1].op()->operands[side].op();
  if (first.kind != Kind::read || second.sizes.size() != first.sizes.size()) return nullptr;
  const auto axis = std::ranges::mismatch(first.sizes, second.sizes).in1 - first.sizes.begin();
  if (axis == std::ssize(first.sizes) || first.sizes[axis] != 0) return nullptr;
  Sizes position = first.sizes;
  for (const Value& product : products) {
    const Operation& read = *product.op()->operands[side].op();
    if (read.kind != Kind::read || read.operands != first.operands || read.sizes != position) return nullptr;
    position[axis] = position[axis] + 1;
  }
  position[axis] = Size(index);
  return finish({.kind = Kind::read,
                 .operands = first.operands,
                 .sizes = position,
                 .types = first.types,
                 .location = first.location});
}

}  // namespace

Op with_dot_rolled(const Operation& sum) {
  Region body = sum.body();
  const Op term = body.results[0].op();
  for (std::size_t side = 0; side < 2 && is_primitive(Value(term), Primitive::multiply) &&
                             std::ranges::count(body.operations, term) > 0;
       ++side) {
    const Values products = addends_of(term->operands[side], body);
    if (products.size() < least_terms || !std::ranges::all_of(products, is_product)) continue;
    const Value index = make_index(std::ssize(products));
    Value product = term->operands[1 - side];
    const std::vector<Op> reads{rolled_read(products, 0, index), rolled_read(products, 1, index)};
    if (!reads[0] || !reads[1]) continue;
    for (const Op& read : reads) {
      const Op next = finish({.kind = Kind::primitive,
                              .operands = {product, Value(read)},
                              .types = term->types,
                              .attribute = Primitive::multiply,
                              .location = term->location});
      body.operations = joined(body.operations, {read, next});
      product = Value(next);
    }
    body.parameters.push_back(index);
    body.results = {product};
    return finish({.kind = Kind::reduce, .regions = {body}, .types = sum.types, .attribute = Reducer::sum});
  }
  return nullptr;
}

}  // namespace tdl::schedule
