#include "backend/optimise/recomputation.h"

#include <algorithm>
#include <utility>

#include "backend/optimise/masks.h"
#include "backend/plan/traffic.h"
#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// Enough for each tile to pay for packing the columns' operands, and few enough to waste little on a
/// diagonal.
constexpr std::int64_t tile_rows = 128;

struct Span {
  Size start;
  Size length;
};

/// The index by which each link runs along `axis` of the large tensors, if each position there is a separate
/// problem, as a head of attention is. Otherwise none.
Values indices_along(const Phase& phase, std::size_t axis) {
  Values indices;
  for (const Link& link : phase.links) {
    const Values& own = link.op->body().parameters;
    Value found = link.role == Link::Role::large ? own[axis] : Value();
    for (const Op& read : reads_in(*link.op)) {
      const auto source = std::ranges::find(phase.links, read->operands[0].op(), &Link::op);
      if (source == phase.links.end()) continue;
      const Value& along = indices[source - phase.links.begin()];
      const auto index = read->sizes[source->axis_of(along)].variable();
      if (!index || (found && found != *index) || !is_index(*index) || extent_of(*index) != extent_of(along))
        return {};
      found = *index;
    }
    if (link.op->kind != Kind::map || !found || std::ranges::count(own, found) == 0 || found == link.row ||
        std::ranges::count(link.columns, found) > 0)
      return {};
    indices.push_back(found);
  }
  return indices;
}

/// For each index of a link that runs along such an axis, the position of that axis among them.
using Planes = std::unordered_map<Value, std::size_t>;

/// The indices that make the axes of its results.
Values axes_of(const Link& link) {
  return link.op->kind == Kind::map ? link.op->body().parameters : Values{};
}

/// Emits links for one tile.
class InTile : public Rewriter {
 public:
  InTile(const Rewriter& outer, const Phase& phase, const Span& rows, const Span& columns,
         const Planes& planes, const Values& plane)
      : Rewriter(outer), phase_(phase), planes_(planes) {
    for (const Link& link : phase.links) {
      spans_[link.row] = rows;
      for (const Value& column : link.columns) spans_[column] = columns;
    }
    for (const auto& [index, axis] : planes) spans_[index] = {Size(plane[axis]), 1};
  }

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::read) {
      const auto source = std::ranges::find(phase_.links, op->operands[0].op(), &Link::op);
      if (source == phase_.links.end()) return clone(op);
      Sizes index = (*this)(op->sizes);
      for (std::size_t axis = 0; axis < index.size(); ++axis)
        index[axis] = index[axis] - start_of(source->op->body().parameters[axis]);
      return {builder.read((*this)(op->operands[0]), std::move(index))};
    }
    return op->kind == Kind::map || op->kind == Kind::reduce ? restricted(*op, op->body()) : clone(op);
  }

  /// `nest` with another body over the same indices.
  Values restricted(const Operation& nest, const Region& body) {
    Values indices = renew(body.parameters);
    Values arguments = indices;
    for (std::size_t k = 0; k < indices.size(); ++k) {
      const auto span = spans_.find(body.parameters[k]);
      if (span == spans_.end()) continue;
      indices[k] = make_index(span->second.length, indices[k].name());
      arguments[k] = (span->second.start + Size(indices[k])).value();
    }
    builder.open(indices);
    Operation part{.kind = nest.kind, .attribute = nest.attribute};
    part.regions.push_back(builder.close(inline_region(body, arguments)));
    return builder.emit(std::move(part));
  }

  /// Where the tile's part of a result of `link` lies in its plane's.
  std::vector<Slice> place_of(const Link& link) const {
    std::vector<Slice> where;
    for (const Value& index : axes_of(link))
      where.push_back({planes_.contains(index) ? Size(0) : start_of(index), 1});
    return where;
  }

 private:
  Size start_of(const Value& index) const {
    return spans_.contains(index) ? spans_.at(index).start : Size(0);
  }

  const Phase& phase_;
  const Planes& planes_;
  std::unordered_map<Value, Span> spans_;
};

class Recomputer : public Rewriter {
 public:
  using Rewriter::Rewriter;

  bool has_changed = false;

  Values rewrite(const Op& op) override {
    if (const auto total = totals_.find(op.get()); total != totals_.end())
      return {builder.read(total->second.first, as_sizes((*this)(total->second.second)))};
    if (op->kind != Kind::for_loop || has_changed) return clone(op);
    Operation loop{.kind = op->kind, .operands = (*this)(op->operands)};
    builder.consume(loop.operands);
    builder.open(renew(op->body().parameters));
    loop.regions.push_back(builder.close(rewrite_operations(op->body())));
    return builder.emit(std::move(loop));
  }

  /// Treats the first shape that gains, since its tiles change what the others' chains are.
  Values rewrite_operations(const Region& region) {
    for (const Sizes& shape : large_shapes(region)) {
      const auto stages = order_by_phases(region, shape);
      if (!stages || !gains(*stages, shape)) continue;
      has_changed = true;
      for (const Stage& stage : *stages) {
        if (const Op* op = std::get_if<Op>(&stage)) visit(*op);
        if (const Phase* phase = std::get_if<Phase>(&stage)) emit(*phase, shape);
      }
      return (*this)(region.results);
    }
    for (const Op& op : region.operations) visit(op);
    return (*this)(region.results);
  }

 private:
  /// A root keeps a chain in cache just as well if it is needed in one phase only, and an `if` is a range
  /// already.
  static bool gains(const std::vector<Stage>& stages, const Sizes& shape) {
    std::unordered_set<const Operation*> made;
    for (const Stage& stage : stages) {
      const Phase* phase = std::get_if<Phase>(&stage);
      if (phase == nullptr) continue;
      bool has_branches = false;
      for (const Link& link : phase->links) {
        if (!made.insert(link.op.get()).second) return true;
        has_branches = has_branches || contains(link.op->body(), Kind::if_else);
      }
      if (!has_branches &&
          !find_masks(*phase, make_index(shape.rbegin()[1]), make_index(shape.back())).empty())
        return true;
    }
    return false;
  }

  /// At least one, so that a row that is masked whole still gives what it did.
  Span columns_for(const Phase& phase, const Sizes& shape, const Span& rows) const {
    const Value row = make_index(shape.rbegin()[1]);
    const Value column = make_index(shape.back());
    const Size count = (*this)(shape.back());
    Size begin = 0;
    Size end = count;
    for (const Size& mask : find_masks(phase, row, column)) {
      const Size widest = constant_step(mask, row) > 0 ? rows.start + rows.length - 1 : rows.start;
      const Size slack = (*this)(mask.substitute(column, 0)).substitute(row, widest);
      if (constant_step(mask, column) > 0) begin = maximum(begin, minimum(-slack, count - 1));
      if (constant_step(mask, column) < 0) end = minimum(end, slack + 1);
    }
    return {begin, maximum(end, minimum(begin + 1, count)) - begin};
  }

  Values initial_results(const Phase& phase, const Planes& planes) {
    Values initial;
    for (const Link& link : phase.links) {
      Sizes shape;
      for (const Value& index : axes_of(link))
        shape.push_back(planes.contains(index) ? 1 : (*this)(extent_of(index)));
      if (link.role == Link::Role::crossing) {
        initial.push_back(builder.fill(
            shape, Value(identity(link.reduction->reducer(), link.reduction->types[0].element))));
      } else if (link.role == Link::Role::by_rows) {
        for (const Type& type : link.op->types) initial.push_back(builder.zeros({type.element, shape}));
      }
    }
    return initial;
  }

  /// `total` combined with one tile's terms.
  Value with_terms(const Link& link, const Value& total, InTile& tile) {
    Region body = link.op->body();
    if (link.reduction != link.op)
      body = {body.parameters, slice_for(body, {Value(link.reduction)}), {Value(link.reduction)}};
    const Value part = tile.restricted(*link.op, body)[0];
    const std::vector<Slice> where = tile.place_of(link);
    const auto shifted = [&](Sizes index) {
      for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] = where[axis].start + index[axis];
      return index;
    };
    if (link.reduction->reducer() == Reducer::sum && !total.is_scalar()) {
      const Values indices = make_indices(part.type().shape);
      const Value accumulator = make_accumulator(total.type());
      builder.open(joined(indices, {accumulator}));
      builder.add_to(accumulator, shifted(as_sizes(indices)), builder.read(part, as_sizes(indices)));
      return builder.accumulate({total}, builder.close())[0];
    }
    const Value combined = builder.tabulate(part.type().shape, [&](const Sizes& index) {
      return builder.apply(combiner(link.reduction->reducer()),
                           {builder.read(total, shifted(index)), builder.read(part, index)});
    });
    return total.is_scalar() ? combined : builder.update(total, where, combined);
  }

  /// What the links give for one plane, but for the large ones.
  Values loop_over_tiles(const Phase& phase, const Sizes& shape, const Planes& planes, const Values& plane) {
    const Size count = (*this)(shape.rbegin()[1]);
    const Value number = make_index(floor_divide(count + tile_rows - 1, tile_rows), "tile");
    const Span rows{Size(number) * tile_rows, minimum(count - Size(number) * tile_rows, tile_rows)};
    const Values initial = initial_results(phase, planes);
    Values results;
    for (const Value& value : initial) results.push_back(make_parameter(value.type()));
    builder.consume(initial);
    builder.open(joined({number}, results));
    InTile tile(*this, phase, rows, columns_for(phase, shape, rows), planes, plane);
    auto next = results.begin();
    for (const Link& link : phase.links) {
      builder.location = link.op->location;
      if (link.role == Link::Role::crossing) {
        *next = with_terms(link, *next, tile);
        ++next;
        continue;
      }
      tile.visit(link.op);
      for (const Value& part : link.role == Link::Role::by_rows ? tile(results_of(link.op)) : Values{}) {
        *next = builder.update(*next, tile.place_of(link), part);
        ++next;
      }
    }
    return builder.for_loop(initial, builder.close(results));
  }

  /// A view, in the axes of `link`, of what has the planes' axes first.
  Value reassembled(const Link& link, const Planes& planes, const Value& by_planes) {
    const Values axes = axes_of(link);
    return builder.tabulate((*this)(extents_of({axes})), [&](Sizes index) {
      Sizes plane(by_planes.type().rank() - axes.size());
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (planes.contains(axes[axis])) plane[planes.at(axes[axis])] = std::exchange(index[axis], 0);
      }
      return builder.read(by_planes, joined(plane, index));
    });
  }

  /// Each plane is a task, so that what its tiles share stays in one core's cache.
  void emit(const Phase& phase, const Sizes& shape) {
    Planes planes;
    Values plane;
    for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) {
      const Values indices = indices_along(phase, axis);
      if (indices.empty() ||
          std::ranges::any_of(indices, [&](const Value& index) { return planes.contains(index); }))
        continue;
      for (const Value& index : indices) planes[index] = plane.size();
      plane.push_back(make_index((*this)(shape[axis])));
    }
    builder.open(plane);
    const Values results = builder.map(builder.close(loop_over_tiles(phase, shape, planes, plane)));
    auto next = results.begin();
    for (const Link& link : phase.links) {
      if (link.role == Link::Role::crossing && link.reduction != link.op) {
        totals_[link.reduction.get()] = {reassembled(link, planes, *next++), link.op->body().parameters};
        visit(link.op);
      } else if (link.role != Link::Role::large) {
        for (const Value& result : results_of(link.op)) bind(result, reassembled(link, planes, *next++));
      }
    }
  }

  /// For a reduction that crossed the tiles: its results, and the indices of the map around it.
  std::unordered_map<const Operation*, std::pair<Value, Values>> totals_;
};

}  // namespace

Function recompute_by_tiles(const Function& function) {
  constexpr int most_shapes = 8;
  Function current = function;
  for (int round = 0; round < most_shapes; ++round) {
    Builder builder;
    Recomputer recomputer(builder);
    builder.open(current.body.parameters);
    Region body = builder.close(recomputer.rewrite_operations(current.body));
    if (!recomputer.has_changed) break;
    current = current.with_body(std::move(body));
  }
  return current;
}

}  // namespace tdl::schedule
