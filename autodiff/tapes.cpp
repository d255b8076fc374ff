#include "autodiff/tapes.h"

#include <algorithm>

#include "autodiff/counted_loop.h"

namespace tdl::autodiff {

using ir::Size;
using ir::Sizes;
using ir::Value;
using ir::Values;

namespace {

/// Whether a sum may decide how much is recorded: it can round differently in the counting run.
bool control_may_diverge(const ir::Region& body) {
  bool depends_on_floats = false;
  walk(body, [&](const ir::Op& op) {
    depends_on_floats =
        depends_on_floats || (op->kind == ir::Kind::primitive && !is_float(op->types[0].element) &&
                              is_float(op->operands[0].element()));
  });
  return depends_on_floats && has_float_sum(body);
}

}  // namespace

Tapes::Tapes(const ir::Op& loop, Primal& primal, const Activity& activity)
    : plan(loop, activity),
      primal_(primal),
      builder_(primal.builder),
      may_diverge_(control_may_diverge(loop->body())),
      tapes_(plan.layouts.size()) {
  for (const TapeLayout& layout : plan.layouts)
    cursors_.push_back(layout.is_stack ? Size(0).value() : Value());
  const bool counts = loop->kind == ir::Kind::while_loop || !cursors_inside(*loop).empty();
  if (counts) {
    primal_.define(
        loop, rebuild_carrying(primal_, *loop, cursors_inside(*loop), std::bind_front(&Tapes::record, this)));
  }
  allocate();
  const Primal::Repeat repeat(primal_, counts || primal_.repeats());
  primal_.define(loop, replay(loop));
  for (std::size_t tape = 0; tape < tapes_.size(); ++tape) {
    tapes_[tape].suggest_name(plan.layouts[tape].name);
    if (cursors_[tape]) cursors_[tape].suggest_name(plan.layouts[tape].name + "_top");
  }
}

void Tapes::allocate() {
  for (std::size_t tape = 0; tape < tapes_.size(); ++tape) {
    const TapeLayout& layout = plan.layouts[tape];
    Sizes shape;
    if (layout.is_stack) {
      cursors_[tape].suggest_name(layout.name + "_size");
      shape = {Size(std::exchange(cursors_[tape], Size(0).value()))};
    } else {
      shape = layout.extents;
      shape.insert(shape.end(), layout.type.shape.begin(), layout.type.shape.end());
      shape = primal_(shape);
      for (Size& size : shape) size = builder_.proves_non_negative(size) ? size : maximum(size, 0);
    }
    tapes_[tape] = builder_.zeros({layout.type.element, shape});
    builder_.consume({tapes_[tape]});
  }
}

/// The loop as a `for` that records. A `while` makes the trips that were counted.
Values Tapes::replay(const ir::Op& op) {
  const CountedLoop loop(op);
  const Value index = ir::make_index(primal_(loop.trips), loop.index.name());
  Values carried = primal_(loop.initial);
  build_for(builder_, index, variables_in(carried) + variables_inside(*op), [&] {
    for (std::size_t k = 0; k < carried.size(); ++k) carried[k].suggest_name(loop.parameters[k].name());
    Values arguments = carried;
    arguments.insert(op->kind == ir::Kind::for_loop ? arguments.begin() : arguments.end(), index);
    std::copy_n(record(op->body(), arguments).begin(), carried.size(), carried.begin());
  });
  return carried;
}

Values Tapes::record(const ir::Region& region, const Values& arguments) {
  const RegionPlan& steps = plan.of(region);
  const auto save = [&](const Values& values) {
    for (const Value& value : values) {
      if (const auto found = steps.saved.find(value); found != steps.saved.end())
        store(found->second, primal_(value));
    }
  };
  primal_.bind(region.parameters, arguments);
  save(steps.inputs);
  for (const ir::Op& op : region.operations) {
    builder_.location = op->location;
    if (const auto log = steps.logged.find(op.get()); log != steps.logged.end()) {
      store(log->second, primal_.elements_under(*op, primal_(op->operands[0])));
    }
    if (plan.tapes_inside(*op) != nullptr) {
      primal_.define(
          op, rebuild_carrying(primal_, *op, variables_inside(*op), std::bind_front(&Tapes::record, this)));
    } else {
      primal_.visit(op);
    }
    save(results_of(op));
  }
  return primal_(region.results);
}

void Tapes::store(std::size_t tape, const Value& value) {
  const TapeLayout& layout = plan.layouts[tape];
  const Size count = product(value.type().shape);
  Size start;
  if (layout.is_stack) {
    start = Size(cursors_[tape]);
    cursors_[tape] = (start + count).value();
  }
  Value& tensor = tapes_[tape];
  if (!tensor) return;
  if (!layout.is_stack) {
    std::vector<ir::Slice> where;
    for (const Value& index : layout.indices) where.push_back({Size(primal_(index))});
    where.resize(tensor.type().rank(), {0, 1});
    tensor = builder_.update(tensor, where, value);
    return;
  }
  if (may_diverge_) start = builder_.bound(start, tensor.type().shape[0] + 1 - count);
  tensor = value.is_scalar() ? builder_.update(tensor, {{start}}, value)
                             : builder_.update(tensor, {{start, 1}}, builder_.reshape(value, {count}));
}

Value Tapes::load(std::size_t tape) {
  const TapeLayout& layout = plan.layouts[tape];
  const Sizes shape = primal_(layout.type.shape);
  if (layout.is_stack) cursors_[tape] = (Size(cursors_[tape]) - product(shape)).value();
  return builder_.tabulate(shape, [&](const Sizes& offsets) {
    if (layout.is_stack) return builder_.read(tapes_[tape], {Size(cursors_[tape]) + flatten(offsets, shape)});
    Sizes index = ir::as_sizes(primal_(layout.indices));
    index.insert(index.end(), offsets.begin(), offsets.end());
    return builder_.read(tapes_[tape], index);
  });
}

ir::Variables Tapes::cursors_inside(const ir::Operation& op) {
  ir::Variables variables;
  for (const std::size_t tape : *plan.tapes_inside(op)) {
    if (cursors_[tape]) variables.push_back(&cursors_[tape]);
  }
  return variables;
}

ir::Variables Tapes::variables_inside(const ir::Operation& op) {
  ir::Variables variables;
  for (const std::size_t tape : *plan.tapes_inside(op)) {
    if (tapes_[tape]) variables.push_back(&tapes_[tape]);
  }
  return variables + cursors_inside(op);
}

}  // namespace tdl::autodiff
