#include "backend/plan/traffic.h"

#include <algorithm>

#include "ir/analysis.h"

namespace tdl::schedule {

using namespace ir;

const Operation* final_reduction(const Operation& nest) {
  if (nest.kind == Kind::reduce) return &nest;
  const Region& body = nest.body();
  if (body.results.size() != 1 || std::ranges::count(body.operations, body.results[0].op()) == 0)
    return nullptr;
  const Operation& last = *body.results[0].op();
  if (last.kind != Kind::reduce || Dependents(body, body.parameters).include(extents_of(last.body())))
    return nullptr;
  return &last;
}

std::vector<Op> reads_in(const Operation& nest) {
  std::vector<Op> reads;
  walk(nest.body(), [&](const Op& op) {
    if (op->kind == Kind::read && nest.uses(op->operands[0])) reads.push_back(op);
  });
  return reads;
}

double trips_of(const Operation& read, const Operation& nest, const Value& except) {
  double trips = 1;
  for (const Value& value : read.free_values) {
    if (is_index(value) && !nest.uses(value) && value != except) trips *= estimate(extent_of(value));
  }
  return trips;
}

bool is_large_matrix(const Value& tensor, double elements) {
  const double least_bytes = is_constant(tensor.type().shape) ? 1 << 20 : 1 << 18;
  return tensor.op()->kind != Kind::map &&
         elements * static_cast<double>(byte_size(tensor.element())) >= least_bytes;
}

bool streams_rows(const Operation& map) {
  constexpr double largest_result = 1 << 18;
  constexpr double most_reuse = 24;
  const Operation* sum = map.kind == Kind::map ? final_reduction(map) : nullptr;
  if (sum == nullptr || sum->reducer() != Reducer::sum ||
      !is_primitive(sum->body().results[0], Primitive::multiply))
    return false;
  const Sizes summed = extents_of(sum->body());
  const double products = estimate(map.types[0].shape) * estimate(summed);
  if (estimate(summed) < 8 * streamed_rows || estimate_bytes(map.types[0]) > largest_result) return false;
  return std::ranges::any_of(reads_in(map), [&](const Op& read) {
    const Value& tensor = read->operands[0];
    const auto along_rows = std::ranges::find_if(map.body().parameters, [&](const Value& index) {
      return read->sizes.back().coefficient_of(index) == Size(1) && estimate(extent_of(index)) >= 256;
    });
    const double elements = std::min(trips_of(*read, map, {}), estimate(tensor.type().shape));
    return along_rows != map.body().parameters.end() &&
           !Dependents(sum->body(), sum->body().parameters).include(read->sizes.back()) &&
           most_reuse * elements >= products && is_large_matrix(tensor, elements);
  });
}

}  // namespace tdl::schedule
