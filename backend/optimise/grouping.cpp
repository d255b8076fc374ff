#include "backend/optimise/grouping.h"

#include <algorithm>

#include "backend/optimise/index_sets.h"
#include "ir/analysis.h"
#include "ir/product.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr std::int64_t least_rows = 6;  // for each matrix on average, to fill a register tile
constexpr double least_matrix = 256;    // elements, to pay for the sorting
constexpr double least_side = 4;

/// What picks the matrix.
struct Key {
  Values rows;    // the nest's leading indices, whose positions are numbered as one
  Size position;  // as the access spells it
  Size groups;
  Region scope;   // the operations on the way to the access
  Sizes extents;  // of the loops on that way

  Size row_count() const { return product(extents_of({rows})); }

  void bind_row(Rewriter& rewriter, Size number) const {
    for (std::size_t k = rows.size(); k-- > 1;) {
      const Size extent = rewriter(extent_of(rows[k]));
      rewriter.bind(rows[k], modulo(number, extent).value());
      number = floor_divide(number, extent);
    }
    rewriter.bind(rows[0], number.value());
  }
};

class KeyFinder {
 public:
  explicit KeyFinder(const Operation& nest) : nest_(nest) { search(nest.body(), {}); }

  std::optional<Key> found;

 private:
  void search(const Region& region, Key way) {
    way.extents = joined(way.extents, extents_of(region));
    if (!is_known_outside(way.extents, nest_)) return;
    way.scope.operations = joined(way.scope.operations, region.operations);
    for (const Op& op : region.operations) {
      if (op->kind == Kind::add_to && is_product(op->operands[1])) {
        const Values& factors = op->operands[1].op()->operands;
        if (are_sides(factors[0], factors[1]) && are_sides(factors[1], factors[0])) try_access(*op, way);
      }
      if (op->kind != Kind::reduce && op->kind != Kind::accumulate) continue;
      search(op->body(), way);
    }
    if (&region == &nest_.body() || region.results.size() != 1 || !is_product(region.results[0])) return;
    const Values& factors = region.results[0].op()->operands;
    for (const std::size_t side : {0, 1}) {
      if (factors[side].op()->kind == Kind::read && are_sides(factors[side], factors[1 - side]))
        try_access(*factors[side].op(), way);
    }
  }

  bool are_sides(const Value& wide, const Value& other) {
    return trips_only_in(sets_.of(wide), sets_.of(other)) >= least_side;
  }

  /// Those of the nest and of the loops in it.
  Values own_indices(const Size& position) {
    Values indices = sets_.of(position.value());
    std::erase_if(indices, [&](const Value& index) { return nest_.uses(index) || is_outer(index); });
    return indices;
  }

  bool is_outer(const Value& index) {
    return std::ranges::any_of(nest_.free_values,
                               [&](const Value& value) { return sets_.depends(value, index); });
  }

  void try_access(const Operation& access, Key key) {
    const Value& tensor = access.operands[0];
    if (found || (!nest_.uses(tensor) && std::ranges::count(nest_.body().parameters, tensor) == 0)) return;
    for (std::size_t axis = 0; axis < access.sizes.size(); ++axis) {
      key.position = access.sizes[axis];
      key.groups = tensor.type().shape[axis];
      const Values rows = own_indices(key.position);
      key.rows = indices_of(nest_.body());
      key.rows.resize(std::min(key.rows.size(), rows.size()));
      if (!is_computed_inside(key.position, nest_) || rows.empty() ||
          !std::ranges::is_permutation(rows, key.rows))
        continue;
      Values others;
      for (std::size_t other = 0; other < access.sizes.size(); ++other)
        others = other == axis ? others : united(others, own_indices(access.sizes[other]));
      const auto is_plain_row = [&](const Value& row) {
        return std::ranges::count(others, row) == 0 && proves_non_negative(extent_of(row));
      };
      if (std::ranges::all_of(rows, is_plain_row) && trips_only_in(others, {}) >= least_matrix &&
          proves_inside({key.position}, {key.groups}))
        found = key;
    }
  }

  const Operation& nest_;
  IndexSets sets_;
};

/// The rows in order of their keys.
struct Sorted {
  Value counts;  // of each group
  Value ends;    // of each group in `rows`
  Value rows;
  Value places;  // of each row in `rows`
};

/// Rewrites a nest's body for one group.
class InGroup : public Rewriter {
 public:
  InGroup(const Rewriter& outer, const Key& key, Size group)
      : Rewriter(outer), key_(key), group_(std::move(group)) {}

  Values rewrite(const Op& op) override {
    if (op->kind != Kind::read && op->kind != Kind::add_to) return clone(op);
    Operation access{.kind = op->kind, .operands = (*this)(op->operands)};
    for (const Size& size : op->sizes) access.sizes.push_back(size == key_.position ? group_ : (*this)(size));
    return builder.emit(std::move(access));
  }

 private:
  const Key& key_;
  Size group_;
};

class Grouper : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (!is_nest(*op)) return clone(op);
    if (op->kind == Kind::reduce || op->has_check || !holds_only_scalar_code(op->body()) ||
        !std::ranges::all_of(op->body().results, &Value::is_scalar))
      return clone(op);
    const std::optional<Key> key = KeyFinder(*op).found;
    if (!key) return clone(op);
    Sizes needs{key->row_count() - key->groups * least_rows};
    for (const Size& extent : key->extents) needs.push_back(extent - 1);
    const Value pays = builder.all_non_negative((*this)(needs));
    if (pays.constant()) return is_constant(pays, 1) ? grouped(*op, *key) : clone(op);
    builder.open_branch(pays, true);
    Region in_groups = builder.close(grouped(*op, *key));
    builder.open_branch(pays, false);
    Region in_order = builder.close(clone(op));
    return builder.if_else(pays, std::move(in_groups), std::move(in_order));
  }

 private:
  Value with(const Value& tensor, const Size& position, const Size& element) {
    return builder.update(tensor, {{position, std::nullopt}}, element.value());
  }

  Size at(const Value& tensor, const Size& position) { return Size(builder.read(tensor, {position})); }

  /// A `for` over `trips`, whose `trip` is given the index and then the carried values.
  Values repeat(const Size& trips, const Values& initial,
                const std::function<Values(const Size&, const Values&)>& trip) {
    const Value index = make_index(trips);
    Values carried;
    for (const Value& value : initial) carried.push_back(make_parameter(value.type()));
    builder.consume(initial);
    builder.open(joined({index}, carried));
    return builder.for_loop(initial, builder.close(trip(Size(index), carried)));
  }

  /// A counting sort, which keeps equal keys in order.
  Sorted sort_rows(const Key& key) {
    const Size count = (*this)(key.row_count());
    const Size groups = (*this)(key.groups);
    const Value keys = builder.tabulate({count}, [&](const Sizes& row) {
      key.bind_row(*this, row[0]);
      for (const Op& op : slice_for(key.scope, {key.position.value()})) visit(op);
      return (*this)(key.position).value();
    });
    const auto integers = [&](const Size& length) { return builder.zeros({ElementType::i64, {length}}); };
    const Value counts = repeat(count, {integers(groups)}, [&](const Size& row, const Values& counted) {
      return Values{with(counted[0], at(keys, row), at(counted[0], at(keys, row)) + 1)};
    })[0];
    const Value starts =
        repeat(groups, {integers(groups), Size(0).value()}, [&](const Size& group, const Values& so_far) {
          return Values{with(so_far[0], group, Size(so_far[1])),
                        (Size(so_far[1]) + at(counts, group)).value()};
        })[0];
    const Values dealt =
        repeat(count, {starts, integers(count), integers(count)}, [&](const Size& row, const Values& so_far) {
          const Size group = at(keys, row);
          const Size place = at(so_far[0], group);
          return Values{with(so_far[0], group, place + 1), with(so_far[1], place, row),
                        with(so_far[2], row, place)};
        });
    return {counts, dealt[0], dealt[1], dealt[2]};
  }

  /// The nest over one group's rows. An accumulation adds to what its accumulators are bound to.
  Values in_group(const Operation& nest, const Key& key, const Sorted& sorted, const Size& group) {
    const Region& body = nest.body();
    InGroup rewriter(*this, key, group);
    const Size count = at(sorted.counts, group);
    const Size start = at(sorted.ends, group) - count;
    Values indices = rewriter.renew(indices_of(body));
    indices.erase(indices.begin() + 1, indices.begin() + std::ssize(key.rows));
    indices[0] = make_index(count, key.rows[0].name());
    count.value().suggest_name("rows");
    builder.open(indices);
    key.bind_row(rewriter, at(sorted.rows, start + Size(indices[0])));
    for (const Op& op : body.operations) rewriter.visit(op);
    Region region = builder.close(rewriter(body.results));
    return nest.kind == Kind::map ? builder.map(std::move(region))
                                  : builder.accumulate({}, std::move(region));
  }

  /// An empty group must not even pack its matrix.
  Values unless_empty(const Size& count, const Values& otherwise, const std::function<Values()>& body) {
    const Value has_rows = builder.all_non_negative({count - 1});
    builder.open_branch(has_rows, true);
    Region taken = builder.close(body());
    return builder.if_else(has_rows, std::move(taken), {.results = otherwise});
  }

  Values grouped(const Operation& nest, const Key& key) {
    const Sorted sorted = sort_rows(key);
    const Size groups = (*this)(key.groups);
    if (nest.kind == Kind::accumulate) {
      const Values totals = (*this)(nest.operands);
      const auto accumulators = std::span(nest.body().parameters).last(totals.size());
      builder.consume(totals);
      builder.open(renew({accumulators.begin(), accumulators.end()}));
      repeat(groups, {}, [&](const Size& group, const Values&) {
        return unless_empty(at(sorted.counts, group), {}, [&] { return in_group(nest, key, sorted, group); });
      });
      return builder.accumulate(totals, builder.close());
    }
    Values results;
    const std::ptrdiff_t row_axes = std::ssize(key.rows);
    for (Type type : nest.types) {
      type.shape.erase(type.shape.begin() + 1, type.shape.begin() + row_axes);
      type.shape[0] = key.row_count();
      results.push_back(builder.zeros((*this)(type)));
    }
    results = repeat(groups, results, [&](const Size& group, const Values& so_far) {
      const Size count = at(sorted.counts, group);
      return unless_empty(count, so_far, [&] {
        Values next = in_group(nest, key, sorted, group);
        for (std::size_t k = 0; k < next.size(); ++k) {
          std::vector<Slice> where(so_far[k].type().rank(), {0, 1});
          where[0].start = at(sorted.ends, group) - count;
          next[k] = builder.update(so_far[k], where, next[k]);
        }
        return next;
      });
    });
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = builder.tabulate((*this)(nest.types[k].shape), [&](Sizes index) {
        const Size row = flatten({index.begin(), index.begin() + row_axes}, (*this)(extents_of({key.rows})));
        index.erase(index.begin() + 1, index.begin() + row_axes);
        index[0] = at(sorted.places, row);
        return builder.read(results[k], std::move(index));
      });
    }
    return results;
  }
};

}  // namespace

Function group_by_data(const Function& function) {
  Builder builder;
  return Grouper(builder).run(function);
}

}  // namespace tdl::schedule
