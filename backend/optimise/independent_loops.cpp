#include "backend/optimise/independent_loops.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// The axis along which the trips' updates of the carried tensor at `position` lie apart.
std::optional<std::size_t> own_axis(const Operation& loop, std::size_t position) {
  const Region& body = loop.body();
  const Value& index = body.parameters[0];
  const Value carried = carried_parameter(body, position);
  const Value& result = body.results[position];
  const Operation& update = *result.op();
  if (update.kind != Kind::update || update.operands[0] != carried || update.operands[1] == carried ||
      std::ranges::count(body.results, result) != 1 || !is_known_outside(update.sizes, loop, {index}) ||
      !is_known_outside(update.operands[1].type().shape, loop))
    return std::nullopt;
  const auto moves = [&](const Size& size) { return size.depends_on(index); };
  const auto axis =
      static_cast<std::size_t>(std::ranges::find_if(update.sizes, moves) - update.sizes.begin());
  const std::vector<Slice> where = slices(update);
  if (std::ranges::count_if(update.sizes, moves) != 1 || axis >= where.size() || where[axis].step ||
      constant_step(where[axis].start, index) == 0)
    return std::nullopt;

  bool stays_apart = true;
  walk(body, [&](const Op& op) {
    for (const Region& inner : op->regions)
      stays_apart = stays_apart && std::ranges::count(inner.results, carried) == 0;
    if (op->uses(result)) stays_apart = false;
    if (op.get() == &update || std::ranges::count(op->operands, carried) == 0) return;
    stays_apart = stays_apart && op->kind == Kind::read && op->sizes[axis] == where[axis].start;
  });
  return stays_apart ? std::optional(axis) : std::nullopt;
}

class Paralleliser : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind != Kind::for_loop || op->has_effect || op->adds_outside || op->operands.empty())
      return clone(op);
    Operation inner_first{.kind = op->kind, .operands = (*this)(op->operands)};
    builder.consume(inner_first.operands);
    inner_first.regions.push_back(clone_region(op->body()));
    inner_first.types = types_of(inner_first.operands);
    const Op loop = finish(inner_first);
    std::vector<std::size_t> axes;
    for (std::size_t k = 0; k < loop->operands.size(); ++k) {
      const auto axis = own_axis(*loop, k);
      if (!axis) return builder.emit(std::move(inner_first));
      axes.push_back(*axis);
    }
    return as_map(*loop, axes);
  }

 private:
  Values as_map(const Operation& loop, const std::vector<std::size_t>& axes) {
    Region body = loop.body();
    const Value index = body.parameters[0];
    for (Value& result : body.results) {
      std::erase(body.operations, result.op());
      result = Value(result.op()->operands[1]);
    }
    const Size& trips = extent_of(index);
    const Value trip =
        make_index(builder.proves_non_negative(trips) ? trips : maximum(trips, 0), index.name());
    builder.open({trip});
    const Values elements =
        builder.map(builder.close(Rewriter(builder).inline_region(body, joined({trip}, loop.operands))));

    Values results;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      std::vector<Slice> where = slices(*loop.body().results[k].op());
      Slice& own = where[axes[k]];
      const auto earlier_axes = std::ranges::count_if(
          std::span(where).first(axes[k]), [](const Slice& slice) { return slice.step.has_value(); });
      own = {own.start.substitute(index, 0), constant_step(own.start, index)};
      results.push_back(
          builder.update(loop.operands[k], where, with_first_axis_at(elements[k], earlier_axes)));
    }
    return results;
  }

  Value with_first_axis_at(const Value& tensor, std::ptrdiff_t position) {
    if (position == 0) return tensor;
    Sizes shape = tensor.type().shape;
    std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + position + 1);
    return builder.tabulate(shape, [&](Sizes index) {
      std::rotate(index.begin(), index.begin() + position, index.begin() + position + 1);
      return builder.read(tensor, std::move(index));
    });
  }
};

}  // namespace

Function parallelise_loops(const Function& function) {
  Builder builder;
  return contains(function.body, Kind::for_loop) ? Paralleliser(builder).run(function) : function;
}

}  // namespace tdl::schedule
