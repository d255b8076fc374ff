#include "backend/optimise/rolled_dots.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr std::size_t least_terms = 3;
constexpr double most_nested_terms = 4;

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

/// A sum over the indices of `body` of the product of `first` and the `factors`, which it holds.
Op sum_of_products(Region body, Value first, const Values& factors) {
  for (const Value& factor : factors) {
    first = Value(body.operations.emplace_back(finish({.kind = Kind::primitive,
                                                       .operands = {first, factor},
                                                       .types = {first.type()},
                                                       .attribute = Primitive::multiply,
                                                       .location = factor.op()->location})));
  }
  body.results = {first};
  return finish(
      {.kind = Kind::reduce, .regions = {body}, .types = {first.type()}, .attribute = Reducer::sum});
}

bool is_short_dot(const Operation& sum) {
  return sum.kind == Kind::reduce && sum.reducer() == Reducer::sum && sum.is_pure() &&
         is_constant(extents_of(sum.body())) && estimate(extents_of(sum.body())) <= most_nested_terms &&
         is_primitive(sum.body().results[0], Primitive::multiply);
}

}  // namespace

Op with_dot_rolled(const Operation& sum) {
  Region body = sum.body();
  const Op term = body.results[0].op();
  for (std::size_t side = 0; side < 2 && is_primitive(Value(term), Primitive::multiply) &&
                             std::ranges::count(body.operations, term) > 0;
       ++side) {
    const Value& weight = term->operands[1 - side];
    const Op& dot = term->operands[side].op();
    if (std::ranges::count(body.operations, dot) > 0 && is_short_dot(*dot)) {
      body.operations = joined(slice_for(body, joined(dot->free_values, {weight})), dot->body().operations);
      body.parameters = joined(body.parameters, dot->body().parameters);
      return sum_of_products(body, weight, dot->body().results[0].op()->operands);
    }
    const Values products = addends_of(term->operands[side], body);
    if (products.size() < least_terms || !std::ranges::all_of(products, is_product)) continue;
    const Value index = make_index(std::ssize(products));
    const std::vector<Op> reads{rolled_read(products, 0, index), rolled_read(products, 1, index)};
    if (!reads[0] || !reads[1]) continue;
    body.operations = joined(body.operations, reads);
    body.parameters.push_back(index);
    return sum_of_products(body, weight, {Value(reads[0]), Value(reads[1])});
  }
  return nullptr;
}

}  // namespace tdl::schedule
