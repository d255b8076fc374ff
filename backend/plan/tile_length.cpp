#include "backend/plan/tile_length.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "backend/plan/short_sizes.h"
#include "backend/plan/traffic.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;
using Member = Root::Member;

/// The rows or terms that a register tile, and the columns that a vector loop, need to run well.
constexpr double enough_reuse = 64;
constexpr double enough_tiles = 16;    // for threads to share evenly
constexpr double enough_work = 200e3;  // additions in a tile, to dwarf the cost of starting it
constexpr double enough_trips = 32;    // to fill whole vectors with trips in step
constexpr double small_problem = 256;  // elements

bool has_several_axes(const Sizes& shape) {
  return std::ranges::count_if(shape, [](const Size& size) { return size != 1; }) > 1;
}

/// Whether each trip is a sequential problem on small tensors, so that a tile's trips may run in step.
bool solves_small_problems(const Operation& nest) {
  bool is_sequential = false;
  bool is_small = true;
  walk(nest.body(), [&](const Op& op) {
    is_sequential = is_sequential || (is_loop(*op) && !is_scalar_code(*op));
    for (const Type& type : op->types)
      is_small = is_small && have_known_limits(type.shape) && estimate(type.shape) <= small_problem;
  });
  return is_sequential && is_small;
}

/// The bytes that one position of the axis touches.
Size unit_bytes(const Root& root) {
  std::unordered_map<Value, Size> streamed;  // elements
  const auto note = [&](const Value& tensor, const Size& elements) {
    const auto known = streamed.try_emplace(tensor, elements).first;
    if (estimate(elements) > estimate(known->second)) known->second = elements;
  };
  for (const Member& member : root.members) {
    const auto known_or_guessed = [&](const Size& size) {
      const bool is_usable = is_known_outside(size, *member.op) && is_free_of_data(size);
      return is_usable ? size : Size(static_cast<std::int64_t>(estimate(size)));
    };
    const auto share_of = [&](const Value& tensor) {
      Sizes shape = tensor.type().shape;
      const auto axis = std::ranges::find(shape, root.extent);
      if (axis == shape.end())
        return Size(static_cast<std::int64_t>(estimate(shape) / estimate(root.extent)));
      shape.erase(axis);
      return known_or_guessed(product(shape));
    };
    for (const Value& result : member.crosses ? Values{} : results_of(member.op))
      note(result, share_of(result));
    for (const Op& read : reads_in(*member.op)) {
      if (!read->uses(member.index)) continue;
      Size trips = 1;
      for (const Value& value : read->free_values) {
        if (is_index(value) && !member.op->uses(value) && value != member.index)
          trips = trips * known_or_guessed(extent_of(value));
      }
      const Size share = share_of(read->operands[0]);
      note(read->operands[0], estimate(trips) <= estimate(share) ? trips : share);
    }
  }
  Size bytes = 4;
  for (const auto& [tensor, elements] : streamed)
    bytes = bytes + elements * static_cast<std::int64_t>(byte_size(tensor.element()));
  return bytes;
}

std::int64_t round_tile(const Size& extent, double wanted, double least) {
  const auto tile = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(wanted)));
  // A tile that divides the axis has no ragged end.
  const std::int64_t granule = tile >= 16 && (least > 16 || tile >= 256) ? 8 : 1;
  for (std::int64_t even = tile; extent.constant() && tile < extent.offset() && even * 2 >= tile;
       even -= granule) {
    if (extent.offset() % even == 0) return even;
  }
  return tile;
}

}  // namespace

double least_tile(const Member& member) {
  const Operation& nest = *member.op;
  const Region& body = nest.body();
  const Dependents of_axis(body, {member.index});
  double least = 1;
  if (!member.crosses && has_several_axes(nest.types[0].shape) && member.axis() + 1 == nest.types[0].rank())
    least = enough_reuse;
  const bool is_contraction =
      nest.kind == Kind::map && contains(body, Kind::reduce) && has_several_axes(nest.types[0].shape);
  for (const Op& read : reads_in(nest)) {
    if (!has_several_axes(read->operands[0].type().shape) || trips_of(*read, nest, member.index) == 1)
      continue;
    if (read->sizes.back().depends_on(member.index)) least = enough_reuse;
    if (!is_contraction || (!member.crosses && of_axis.include(*read))) continue;
    double reuse = 1;
    for (const Value& index : member.crosses ? member.reduction().body().parameters : body.parameters) {
      if (index != member.index && (member.crosses || !read->uses(index)))
        reuse *= estimate(extent_of(index));
    }
    // A few rows are better kept on one thread through all the nests than shared out anew for each.
    const bool is_thin = !member.crosses && estimate(extent_of(member.index)) * reuse <= 32;
    least = std::max(least, (is_thin ? 8 : enough_reuse) / reuse);
  }
  return least;
}

void choose_tile(Root& root, const loops::Machine& machine) {
  double least = 1;
  for (const Member& member : root.members) {
    if (!member.op->types.empty()) least = std::max(least, least_tile(member));
    if (solves_small_problems(*member.op) && estimate(root.extent) >= 4 * enough_trips)
      least = std::max(least, enough_trips);
  }
  const Member& first = root.members[0];
  const double terms =
      first.crosses ? estimate(extents_of(first.reduction().body())) / estimate(root.extent) : 1;
  if (root.members.size() == 1 && streams_rows(*first.op)) {
    root.tile = round_tile(root.extent, std::max(streamed_rows / terms, 1.0), 1);
    return;
  }
  double unit_work = 0;
  for (const Member& member : root.members) unit_work += estimate_work(*member.op) / estimate(root.extent);
  // A lone reduction keeps nothing in cache but its terms, and should seldom touch its results.
  const double shortest =
      root.members.size() == 1 ? std::max(least, 512 / std::max(terms, unit_work / 32)) : least;
  const std::int64_t room = machine.level1_bytes * 11 / 10;
  const Size bytes = unit_bytes(root);
  // Positions that compute much from few bytes would all fit in one tile, and leave the threads nothing to
  // share.
  const double shared = std::max(estimate(root.extent) / enough_tiles, enough_work / unit_work);
  const double longest = std::min(static_cast<double>(room) / estimate(bytes),
                                  root.extent.constant() ? std::max(shared, 16.0) : INFINITY);
  root.tile = round_tile(root.extent, std::max(longest, shortest), least);
  if (bytes.constant() || root.tile == 1) return;
  // Register tiles want rows in fours, which the second level of cache can usually spare.
  const std::int64_t granule = least > 16 ? 32 : 4;
  const Size a_few = minimum(floor_divide(Size(machine.level2_bytes / 2), bytes), 4);
  const std::int64_t shortest_tile = std::bit_floor(static_cast<std::uint32_t>(shortest));
  root.variable = make_size_variable("length", shortest_tile, root.tile);
  root.fitted =
      maximum(minimum(maximum(floor_divide(Size(room / granule), bytes) * granule, a_few), Size(room)),
              shortest_tile);
}

}  // namespace tdl::schedule
