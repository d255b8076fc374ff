#include "ir/transforms/few_elements.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/transforms/simplify.h"

namespace tdl::ir {
namespace {

constexpr double least_elements = 32;  // fewer are a handful of vectors
constexpr double least_saving = 8;     // so that a tensor made in lanes is not made faster element by element
constexpr std::size_t most_copies = 400;  // operations, over all the places that compute an element

bool has_unit_steps(const Operation& update) {
  return std::ranges::all_of(slices(update), [](const Slice& slice) { return slice.step.value_or(1) == 1; });
}

bool is_zeros(const Value& tensor) {
  return is_fill(*tensor.op()) && is_constant(tensor.op()->body().results[tensor.position()], 0);
}

/// Whether it is zeros but for updates of small parts, and additions.
bool is_sparse(const Value& tensor) {
  const Operation& op = *tensor.op();
  if (op.kind == Kind::update)
    return is_small_part(op.operands[1].type().shape, tensor.type().shape) && is_sparse(op.operands[0]);
  if (op.kind == Kind::accumulate) return op.is_pure() && op.types.size() == 1 && is_sparse(op.operands[0]);
  return is_zeros(tensor);
}

/// The tensor that is read at a nest's own indices, if it has the nest's shape.
Value tensor_read_whole(const Region& body, const Value& element) {
  const Operation& read = *element.op();
  const bool is_whole = read.kind == Kind::read && read.sizes == as_sizes(indices_of(body)) &&
                        read.operands[0].type().shape == extents_of(body);
  return is_whole ? read.operands[0] : Value();
}

/// The sparse tensor, if all that the operation does is add one to an outer total.
Value sparse_addend(const Operation& op) {
  if (op.kind != Kind::accumulate || !is_nest(op) || op.body().operations.size() != 2) return {};
  const Operation& addition = *op.body().operations[1];
  if (addition.kind != Kind::add_to || addition.sizes != as_sizes(indices_of(op.body()))) return {};
  const Value addend = tensor_read_whole(op.body(), addition.operands[1]);
  return addend && addend.type().shape == addition.operands[0].type().shape && is_sparse(addend) ? addend
                                                                                                 : Value();
}

/// For `where(c, w, v)` with one condition, of which one side is an update: `c`, `w` and `v`. As an `if` it
/// can keep the memory of either.
Values whole_choice(const Operation& map) {
  if (map.kind != Kind::map || map.weight != 4 || map.types.size() != 1 || map.is_layout()) return {};
  const Value& element = map.body().results[0];
  if (!is_primitive(element, Primitive::select) || !map.uses(element.op()->operands[0])) return {};
  Values choice = element.op()->operands;
  for (Value& side : std::span(choice).last(2)) {
    side = tensor_read_whole(map.body(), side);
    if (!side) return {};
  }
  return choice[1].op()->kind == Kind::update || choice[2].op()->kind == Kind::update ? choice : Values{};
}

/// Finds the operations, in loops, of whose tensors only a few elements are wanted.
class Demand {
 public:
  explicit Demand(const Region& body) { survey(body); }

  std::unordered_set<const Operation*> lazy;

 private:
  struct Reads {
    double count = 0;        // for each element of the axes that are run through
    std::size_t places = 0;  // in the code
    Sizes free_axes;         // that no read runs through
    bool wants_all = false;
  };
  /// How often something runs, for each run of the region at `depth`.
  struct Repeat {
    std::size_t depth;
    Sizes extents;
    double count = 1;
    std::size_t places = 1;
  };

  void note_read(const Value& tensor) {
    const auto home = depth_of_.find(tensor.op().get());
    if (home == depth_of_.end()) return;
    Reads& reads =
        reads_.try_emplace(tensor.op().get(), Reads{.free_axes = tensor.type().shape}).first->second;
    Sizes axes = tensor.type().shape;
    double count = 1;
    std::size_t places = 1;
    for (const Repeat& repeat : repeats_) {
      if (repeat.depth <= home->second) continue;
      count *= repeat.count;
      places *= repeat.places;
      for (const Size& extent : repeat.extents) {
        const auto axis = std::ranges::find(axes, extent);
        if (axis != axes.end()) {
          axes.erase(axis);
        } else {
          count *= estimate(extent);
          reads.wants_all = reads.wants_all || !extent.constant();
        }
      }
    }
    if (estimate(axes) < estimate(reads.free_axes)) reads.free_axes = axes;
    reads.count += count;
    reads.places += places;
  }

  void note_other_use(const Value& value) {
    if (!value.is_scalar()) reads_[value.op().get()].wants_all = true;
  }

  static bool can_be_lazy(const Operation& op) {
    if (!op.is_pure() || op.types.size() != 1 || op.types[0].shape.empty()) return false;
    if (op.kind == Kind::update) return has_unit_steps(op) && is_sparse(op.operands[0]);
    // Whatever else a part of the tensor takes would be repeated for each of its elements.
    const auto is_light = [](const Op& inner) {
      return (inner->regions.empty() && is_scalar_code(*inner)) || can_be_lazy(*inner);
    };
    const auto gives_elements = [&](const Region& region) {
      return region.results[0].is_scalar() || std::ranges::all_of(region.operations, is_light);
    };
    return ((op.kind == Kind::map && !op.is_layout()) || op.kind == Kind::if_else ||
            op.kind == Kind::stop_gradient) &&
           std::ranges::all_of(op.regions, gives_elements);
  }

  bool is_seldom_read(const Operation& op) {
    const Reads& reads = reads_[&op];
    return can_be_lazy(op) && !reads.wants_all && reads.places > 0 &&
           reads.places * op.weight <= most_copies && estimate(op.types[0].shape) >= least_elements &&
           reads.count * least_saving <= estimate(reads.free_axes);
  }

  /// From the end, so that each tensor's uses are known when it is reached.
  void survey(const Region& region, bool yields_elements = false) {
    ++depth_;
    for (const Op& op : region.operations) depth_of_[op.get()] = depth_;
    for (const Value& result : region.results) yields_elements ? note_read(result) : note_other_use(result);
    for (auto next = region.operations.rbegin(); next != region.operations.rend(); ++next) {
      const Operation& op = **next;
      const bool is_lazy = loop_depth_ > 0 && is_seldom_read(op);
      if (is_lazy) lazy.insert(&op);
      repeats_.push_back(is_lazy ? repeat_of_reads(op) : Repeat{depth_ + 1});
      for (const Value& operand : op.operands) {
        is_lazy || op.kind == Kind::read ? note_read(operand) : note_other_use(operand);
      }
      const bool is_repeated = is_loop(op) || is_nest(op);
      loop_depth_ += is_repeated ? 1 : 0;
      for (const Region& inner : op.regions) {
        if (!is_lazy) repeats_.back().extents = extents_of(inner);
        if (op.kind == Kind::while_loop) repeats_.back().count = std::numeric_limits<double>::infinity();
        survey(inner, is_lazy);
      }
      loop_depth_ -= is_repeated ? 1 : 0;
      repeats_.pop_back();
    }
    --depth_;
  }

  Repeat repeat_of_reads(const Operation& op) {
    const Reads& reads = reads_.at(&op);
    Sizes run_through = op.types[0].shape;
    for (const Size& axis : reads.free_axes) run_through.erase(std::ranges::find(run_through, axis));
    return {depth_ + 1, run_through, reads.count, reads.places};
  }

  std::unordered_map<const Operation*, std::size_t> depth_of_;
  std::unordered_map<const Operation*, Reads> reads_;
  std::vector<Repeat> repeats_;
  std::size_t depth_ = 0;
  int loop_depth_ = 0;
};

class Thinner : public Rewriter {
 public:
  Thinner(Builder& target, const Demand& demand) : Rewriter(target), demand_(demand) {}

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::read) return {element(op->operands[0], (*this)(op->sizes))};
    if (const Values choice = (*this)(whole_choice(*op)); !choice.empty())
      return builder.if_else(choice[0], {.results = {choice[1]}}, {.results = {choice[2]}});
    const Value addend = sparse_addend(*op);
    if (!addend) return clone(op);
    const Values initial = (*this)(op->operands);
    builder.consume(initial);
    builder.open(renew({op->body().parameters.end() - std::ssize(initial), op->body().parameters.end()}));
    add_updates((*this)(op->body().operations[1]->operands[0]), addend);
    return builder.accumulate(initial, builder.close());
  }

 private:
  Value element(const Value& tensor, const Sizes& index) {
    const Operation& op = *tensor.op();
    if (index.empty() || !demand_.lazy.contains(&op) ||
        (op.kind == Kind::map && would_drop_bound(tensor, index)))
      return builder.read((*this)(tensor), index);
    const Location outer = std::exchange(builder.location, op.location);
    const Value found = compute_element(op, index);
    builder.location = outer;
    return found;
  }

  Value compute_element(const Operation& op, const Sizes& index) {
    if (op.kind == Kind::stop_gradient) return builder.wrap(op.kind, element(op.operands[0], index));
    if (op.kind == Kind::update)
      return read_under(builder, slices_of(op), (*this)(op.operands[1]), index,
                        [&] { return element(op.operands[0], index); });
    const auto from = [&](const Region& region) {
      Values arguments;
      for (std::size_t k = 0; k < region.parameters.size(); ++k) arguments.push_back(index[k].value());
      inline_region(region, arguments);
      return element(region.results[0], {index.begin() + std::ssize(arguments), index.end()});
    };
    if (op.kind == Kind::map) return from(op.body());
    Value chosen;
    build_if(builder, (*this)(op.operands[0]), {&chosen},
             [&](bool holds) { chosen = from(op.regions[holds ? 0 : 1]); });
    return chosen;
  }

  void add_updates(const Value& total, const Value& sparse) {
    const Operation& op = *sparse.op();
    if (op.kind == Kind::map) return;
    add_updates(total, op.operands[0]);
    if (op.kind == Kind::accumulate) {
      const Values indices = renew(indices_of(op.body()));
      builder.open(indices);
      builder.accumulate({}, builder.close(inline_region(op.body(), joined(indices, {total}))));
      return;
    }
    const Value& elements = op.operands[1];
    const Values offsets = make_indices((*this)(elements.type().shape));
    const Sizes position = position_in(slices_of(op), as_sizes(offsets));
    builder.open(offsets);
    const Value old = builder.read((*this)(op.operands[0]), position);
    const Value given = builder.read((*this)(elements), as_sizes(offsets));
    const bool adds = is_primitive(given, Primitive::add) && given.op()->operands[0] == old;
    builder.add_to(total, position,
                   adds ? given.op()->operands[1] : builder.apply(Primitive::subtract, {given, old}));
    builder.accumulate({}, builder.close());
  }

  const Demand& demand_;
};

}  // namespace

bool is_small_part(const Sizes& part, const Sizes& whole) {
  return estimate(whole) >= least_elements && estimate(part) * least_saving <= estimate(whole);
}

Sizes position_in(const std::vector<Slice>& where, const Sizes& offsets) {
  auto offset = offsets.begin();
  Sizes position;
  for (const Slice& slice : where)
    position.push_back(slice.step ? slice.start + *slice.step * *offset++ : slice.start);
  return position;
}

Value read_under(Builder& builder, const std::vector<Slice>& where, const Value& elements, const Sizes& index,
                 const std::function<Value()>& outside) {
  Value is_inside = boolean(true);
  Sizes offsets;
  for (std::size_t axis = 0; axis < where.size(); ++axis) {
    const Size offset = index[axis] - where[axis].start;
    if (where[axis].step) offsets.push_back(offset);
    const Value is_within =
        where[axis].step
            ? builder.all_non_negative({offset, elements.type().shape[offsets.size() - 1] - 1 - offset})
            : builder.apply(Primitive::equal, {index[axis].value(), where[axis].start.value()});
    is_inside = builder.apply(Primitive::bit_and, {is_inside, is_within});
  }
  if (const auto known = is_inside.constant())
    return known->as_bool() ? builder.read(elements, offsets) : outside();
  if (offsets.empty()) return builder.apply(Primitive::select, {is_inside, elements, outside()});
  Value element;
  build_if(builder, is_inside, {&element},
           [&](bool holds) { element = holds ? builder.read(elements, offsets) : outside(); });
  return element;
}

Function keep_to_few_elements(const Function& function) {
  // Adding only the updates of a tensor leaves a few reads of it.
  Function current = function;
  for (int round = 0; round < 2; ++round) {
    const Demand demand(current.body);
    bool has_any = !demand.lazy.empty();
    walk(current.body,
         [&](const Op& op) { has_any = has_any || sparse_addend(*op) || !whole_choice(*op).empty(); });
    if (!has_any) break;
    Builder builder;
    current = remove_dead_code(Thinner(builder, demand).run(current));
  }
  return current;
}

}  // namespace tdl::ir
