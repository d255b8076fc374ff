#include "backend/optimise/chains.h"

#include <algorithm>
#include <unordered_set>

#include "backend/plan/traffic.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;
using OpSet = std::unordered_set<const Operation*>;

constexpr std::int64_t least_side = 1024;  // below this a whole plane stays in some cache
constexpr double least_growth = 8;

bool is_plain_nest(const Operation& op) {
  return (op.kind == Kind::map || op.kind == Kind::reduce) && !op.types.empty() && op.is_pure() &&
         !op.is_layout() && holds_only_scalar_code(op.body()) &&
         std::ranges::all_of(op.body().results, &Value::is_scalar);
}

bool is_seed(const Operation& map) {
  if (map.kind != Kind::map || !is_plain_nest(map) || map.body().parameters.size() < 2) return false;
  const Value& row = map.body().parameters.rbegin()[1];
  const Value& column = map.body().parameters.back();
  const Sizes sides{extent_of(row), extent_of(column)};
  // One variable twice is a square of any size, whatever it is guessed to be.
  const bool is_square = sides[0] == sides[1] && !sides[0].constant() &&
                         all_values(sides[0], is_size_variable) && proves_non_negative(sides[0]);
  if (!is_square && (!is_constant(sides) || std::min(sides[0].offset(), sides[1].offset()) < least_side))
    return false;
  const Dependents of_row(map.body(), {row});
  const Dependents of_column(map.body(), {column});
  return std::ranges::all_of(reads_in(map), [&](const Op& read) {
    return is_square ? !of_row.include(*read) || !of_column.include(*read)
                     : trips_of(*read, map, {}) * least_growth <= estimate(map.types[0].shape);
  });
}

bool uses_any(const Operation& op, const auto& operations) {
  return std::ranges::any_of(op.free_values,
                             [&](const Value& value) { return operations.contains(value.op().get()); });
}

/// The reads in `nest` of what `producers` make, or nothing if it uses that in any other way.
std::optional<std::vector<Op>> reads_of(const Operation& nest, const auto& producers) {
  if (!is_plain_nest(nest)) return std::nullopt;
  std::vector<Op> reads = reads_in(nest);
  std::erase_if(reads, [&](const Op& read) { return !producers.contains(read->operands[0].op().get()); });
  const bool uses_a_scalar = std::ranges::any_of(nest.free_values, [&](const Value& value) {
    return value.is_scalar() && producers.contains(value.op().get());
  });
  return uses_a_scalar ? std::nullopt : std::optional(reads);
}

/// The index of `nest` that is all of `position` and covers `extent`, or null.
Value whole_index(const Operation& nest, const Size& position, const Size& extent) {
  const auto index = position.variable();
  return index && is_index(*index) && !nest.uses(*index) && extent_of(*index) == extent ? *index : Value();
}

/// Whether it does only a few operations for each element that it touches, unlike a matrix product.
bool is_light(const Operation& map) {
  constexpr double most_operations = 32;
  double elements = estimate(map.types[0].shape);
  for (const Op& read : reads_in(map)) elements = std::max(elements, trips_of(*read, map, {}));
  return estimate_work(map) <= most_operations * elements;
}

bool has_index(const Operation& nest, const Value& index) {
  return std::ranges::count(nest.body().parameters, index) > 0;
}

class Orderer {
 public:
  Orderer(const Region& region, const Sizes& shape)
      : region_(region), shape_(shape), rows_(shape.rbegin()[1]) {}

  std::optional<std::vector<Stage>> order() {
    if (!find_links()) return std::nullopt;
    for (auto op = region_.operations.rbegin(); op != region_.operations.rend(); ++op) {
      if (!links_.contains(op->get()) && !feeds_link_.contains(op->get())) continue;
      for (const Value& value : (*op)->free_values) feeds_link_.insert(value.op().get());
    }
    for (const Op& op : region_.operations) place(op);
    end_phase();
    return stages_;
  }

 private:
  /// How `op` reads the large tensors, if it does so tile by tile.
  std::optional<Link> as_link(const Op& op) const {
    const auto reads = reads_of(*op, large_);
    if (!reads) return std::nullopt;
    Link link{.op = op};
    for (const Op& read : *reads) {
      const Value row = whole_index(*op, read->sizes.rbegin()[1], rows_);
      const Value column = whole_index(*op, read->sizes.back(), shape_.back());
      if (!row || !column || row == column || (link.row && link.row != row)) return std::nullopt;
      link.row = row;
      link.columns.push_back(column);
    }
    const auto is_own = [&](const Value& index) { return has_index(*op, index); };
    if (op->kind == Kind::map && is_own(link.row)) {
      if (std::ranges::none_of(link.columns, is_own))
        return Link{op, Link::Role::by_rows, link.row, link.columns};
      const Values& indices = op->body().parameters;
      const bool is_alike = op->types[0].shape == shape_ && link.row == indices.rbegin()[1] &&
                            std::ranges::count(link.columns, indices.back()) == std::ssize(link.columns);
      return is_alike ? std::optional(link) : std::nullopt;
    }
    link.role = Link::Role::crossing;
    if (op->kind == Kind::reduce) link.reduction = op;
    for (const Op& inner : op->kind == Kind::map ? op->body().operations : std::vector<Op>{}) {
      if (inner->kind == Kind::reduce && has_index(*inner, link.row)) link.reduction = inner;
    }
    return link.reduction && has_index(*link.reduction, link.row) ? std::optional(link) : std::nullopt;
  }

  bool find_links() {
    OpSet needed_whole;
    for (const Value& result : region_.results) needed_whole.insert(result.op().get());
    for (const Op& op : region_.operations) {
      for (const Value& value : is_plain_nest(*op) ? Values{} : op->free_values)
        needed_whole.insert(value.op().get());
    }
    for (const Op& op : region_.operations) {
      std::optional<Link> link;
      if (uses_any(*op, large_)) {
        link = as_link(op);
        if (!link || (link->role == Link::Role::large && needed_whole.contains(op.get()))) return false;
      } else if (is_seed(*op) && op->types[0].shape == shape_ && !needed_whole.contains(op.get())) {
        const Values& indices = op->body().parameters;
        link = Link{.op = op, .row = indices.rbegin()[1], .columns = {indices.back()}};
      }
      if (!link) continue;
      links_.emplace(op.get(), *link);
      if (link->role == Link::Role::large) large_.insert(op.get());
    }
    return !large_.empty();
  }

  /// The index of `op` by which it reads just its own rows of the present phase's results.
  Value row_in_phase(const Operation& op) const {
    const auto reads = reads_of(op, in_phase_);
    Value row;
    for (const Op& read : reads.value_or(std::vector<Op>{})) {
      const Link& source = in_phase_.at(read->operands[0].op().get());
      if (source.role != Link::Role::by_rows) return {};
      const Value own = whole_index(op, read->sizes[source.axis_of(source.row)], rows_);
      if (!own || (row && row != own)) return {};
      row = own;
    }
    return row;
  }

  void place(const Op& op) {
    const bool waits = uses_any(*op, waiting_);
    const bool follows = uses_any(*op, in_phase_);
    if (const auto link = links_.find(op.get()); link != links_.end()) {
      if (waits || (follows && row_in_phase(*op) != link->second.row)) end_phase();
      if (link->second.role != Link::Role::large) in_phase_.emplace(op.get(), link->second);
    } else if (!op->is_pure()) {
      if (waits || follows || op->has_effect) end_phase();
      stages_.emplace_back(op);
    } else if (const Value row = follows && !waits ? row_in_phase(*op) : Value();
               row && op->kind == Kind::map && has_index(*op, row) && feeds_link_.contains(op.get()) &&
               is_light(*op)) {
      in_phase_.emplace(op.get(), Link{op, Link::Role::by_rows, row});
    } else if (waits || follows) {
      waiting_.insert(op.get());
      waiting_order_.push_back(op);
    } else {
      stages_.emplace_back(op);
    }
  }

  void end_phase() {
    Phase phase;
    OpSet wanted;
    for (auto op = region_.operations.rbegin(); !in_phase_.empty() && op != region_.operations.rend(); ++op) {
      const auto own = in_phase_.find(op->get());
      if (own == in_phase_.end() && !(large_.contains(op->get()) && wanted.contains(op->get()))) continue;
      phase.links.push_back(own == in_phase_.end() ? links_.at(op->get()) : own->second);
      for (const Value& value : (*op)->free_values) wanted.insert(value.op().get());
    }
    std::ranges::reverse(phase.links);
    if (!phase.links.empty()) stages_.emplace_back(std::move(phase));
    stages_.insert(stages_.end(), waiting_order_.begin(), waiting_order_.end());
    in_phase_.clear();
    waiting_.clear();
    waiting_order_.clear();
  }

  const Region& region_;
  const Sizes& shape_;
  const Size& rows_;
  std::unordered_map<const Operation*, Link> links_;  // the large tensors and what reads them
  OpSet large_;
  OpSet feeds_link_;
  std::unordered_map<const Operation*, Link> in_phase_;  // but for large tensors, which any phase makes again
  OpSet waiting_;                                        // for the whole of the phase's results
  std::vector<Op> waiting_order_;
  std::vector<Stage> stages_;
};

}  // namespace

std::size_t Link::axis_of(const Value& index) const {
  const Values& indices = op->body().parameters;
  return op->kind == Kind::map ? static_cast<std::size_t>(std::ranges::find(indices, index) - indices.begin())
                               : 0;
}

std::vector<Sizes> large_shapes(const Region& region) {
  std::vector<Sizes> shapes;
  for (const Op& op : region.operations) {
    if (is_seed(*op) && std::ranges::count(shapes, op->types[0].shape) == 0)
      shapes.push_back(op->types[0].shape);
  }
  return shapes;
}

std::optional<std::vector<Stage>> order_by_phases(const Region& region, const Sizes& shape) {
  return Orderer(region, shape).order();
}

}  // namespace tdl::schedule
