#include "ir/transforms/small_tensors.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/queries.h"

namespace tdl::ir {

bool is_small(const Sizes& shape) {
  if (shape.empty() || !is_constant(shape) || estimate(shape) > most_elements) return false;
  const std::int64_t row = shape.back().offset();
  return std::ranges::all_of(shape, [](const Size& size) { return size.offset() > 0; }) &&
         (row < 8 || row % 4 != 0);
}

bool is_small(const Value& value) { return is_small(value.type().shape); }

bool fits_registers(const Sizes& shape) {
  return !shape.empty() && is_constant(shape) && estimate(shape) <= most_joined_elements &&
         std::ranges::all_of(shape, [](const Size& size) { return size.offset() > 0; });
}

bool is_joined(const Value& value) {
  return value.op()->kind == Kind::stack && fits_registers(value.type().shape);
}

bool is_light(const Region& body) {
  bool light = true;
  walk(body, [&](const Op& op) {
    light = light && is_scalar_code(*op) && (op->regions.empty() || op->kind == Kind::if_else) &&
            (op->kind != Kind::primitive || !is_transcendental(op->primitive()));
  });
  return light && estimate_work(body) <= 40 && std::ranges::all_of(body.results, &Value::is_scalar);
}

bool is_only_picked_from(const Region& region, const Value& tensor) {
  bool is_picked = false;
  bool is_used_otherwise = std::ranges::count(region.results, tensor) > 0;
  walk(region, [&](const Op& op) {
    if (std::ranges::count(op->operands, tensor) > 0)
      (op->kind == Kind::read && is_constant(op->sizes) ? is_picked : is_used_otherwise) = true;
    for (const Region& inner : op->regions)
      is_used_otherwise |= std::ranges::count(inner.results, tensor) > 0;
  });
  return is_picked && !is_used_otherwise;
}

bool runs_over_parts(const Operation& loop) {
  const Value& index = loop.body().parameters[0];
  bool picks_part = false;
  bool has_coordinates = false;
  bool has_only_small_tensors = true;
  walk(loop.body(), [&](const Op& op) {
    picks_part = picks_part || ((op->kind == Kind::read || op->kind == Kind::update) && op->uses(index) &&
                                !op->sizes.empty());
    has_coordinates = has_coordinates || (op->kind == Kind::stack && is_small(op->types[0].shape));
    for (const Value& tensor : joined(op->operands, results_of(op)))
      has_only_small_tensors =
          has_only_small_tensors && (tensor.is_scalar() || fits_registers(tensor.type().shape));
  });
  return picks_part && has_coordinates && has_only_small_tensors;
}

std::vector<Sizes> positions_in(const Sizes& shape) {
  std::vector<Sizes> positions(1);
  for (const Size& size : shape) {
    std::vector<Sizes> longer;
    for (const Sizes& prefix : positions) {
      for (std::int64_t k = 0; k < size.offset(); ++k) longer.emplace_back(prefix).emplace_back(k);
    }
    positions = std::move(longer);
  }
  return positions;
}

bool has_only_short_loops(const Operation& operation) {
  return operation.kind != Kind::while_loop &&
         std::ranges::all_of(operation.regions, [](const Region& region) {
           const Sizes extents = extents_of(region);
           return (extents.empty() || is_small(extents)) &&
                  std::ranges::all_of(region.operations,
                                      [](const Op& op) { return has_only_short_loops(*op); });
         });
}

bool runs_over_coordinates(const Operation& reduction) {
  const Region& body = reduction.body();
  const auto picks_coordinate = [&](const Op& op) {
    if (op->kind != Kind::read) return op->kind == Kind::primitive;
    return !op->uses(body.parameters[0]) ||
           (op->sizes.back().variable() == body.parameters[0] &&
            op->operands[0].type().shape.back() == extent_of(body.parameters[0]));
  };
  const auto is_own_read = [&](const Op& op) {
    return op->kind == Kind::read && op->uses(body.parameters[0]);
  };
  const auto is_read = [](const Value& factor) { return factor.op()->kind == Kind::read; };
  const bool is_plain_product =
      is_product(body.results[0]) && std::ranges::all_of(body.results[0].op()->operands, is_read);
  return body.parameters.size() == 1 && !is_plain_product &&
         std::ranges::count_if(body.operations, is_own_read) > 1 &&
         std::ranges::all_of(body.operations, picks_coordinate);
}

}  // namespace tdl::ir
