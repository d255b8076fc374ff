#include "autodiff/prepare.h"

#include <algorithm>

#include "autodiff/activity.h"
#include "autodiff/winners.h"
#include "ir/control.h"

namespace tdl::autodiff {
namespace {

using ir::Kind;
using ir::Op;
using ir::Size;
using ir::Sizes;
using ir::Value;
using ir::Values;

/// Whether `region` surely makes as many additions to `accumulator` as that has elements, given the `axes`
/// that enclosing indices do not already match. Saving the whole tensor then costs no more than they do.
bool covers(const ir::Region& region, const Value& accumulator, Sizes axes) {
  for (const Size& extent : extents_of(region)) {
    if (const auto found = std::ranges::find(axes, extent); found != axes.end()) axes.erase(found);
  }
  return std::ranges::any_of(region.operations, [&](const Op& op) {
    if (!op->uses(accumulator)) return false;
    if (op->kind == Kind::add_to) return product(axes).constant().value_or(2) <= 1;
    return (op->kind == Kind::accumulate || op->kind == Kind::for_loop) &&
           covers(op->body(), accumulator, axes);
  });
}

/// Follows each tensor that a differentiated loop carries through the operations that change it in place.
class CarriedTensors {
 public:
  CarriedTensors(const ir::Region& region, const Activity& activity) : activity_(activity) {
    survey(region, nullptr, false, false);
  }

  /// Whether the backward pass may need `tensor` as it was before it was overwritten.
  bool is_read(const Value& tensor) const {
    const auto found = origins_.find(tensor);
    return found != origins_.end() && read_.contains(found->second);
  }

  /// The reshapes that are repeated while what they reshape is not made again.
  std::unordered_set<Value> repeated_reshapes;

 private:
  bool follow(const Value& from, const Value& to) {
    const auto found = origins_.find(from);
    if (found == origins_.end()) return false;
    origins_.emplace(to, Value(found->second));
    return true;
  }

  void survey(const ir::Region& region, const ir::Operation* owner, bool repeats, bool in_active_loop) {
    for (const Op& op : region.operations) {
      const bool is_active_loop = is_loop(*op) && (in_active_loop || activity_.touches(op));
      for (std::size_t k = 0; k < consumed_operands(*op).size(); ++k) {
        follow(op->operands[k], Value(op, k));
        if (!is_active_loop || op->operands[k].is_scalar()) continue;
        for (const ir::Region& inner : op->regions) {
          const Value& parameter = std::span(inner.parameters).last(op->operands.size())[k];
          if (!follow(op->operands[k], parameter)) origins_.emplace(parameter, parameter);
        }
      }
      for (const ir::Region& inner : op->regions) {
        survey(inner, op.get(), repeats || is_loop(*op) || !indices_of(inner).empty(),
               in_active_loop || is_active_loop);
        for (std::size_t k = 0; op->kind == Kind::if_else && k < inner.results.size(); ++k) {
          follow(inner.results[k], Value(op, k));
        }
      }
      if (op->kind == Kind::reshape && repeats &&
          (follow(op->operands[0], Value(op)) || owner->uses(op->operands[0]))) {
        repeated_reshapes.emplace(op);
      }
      if (op->kind != Kind::read && op->kind != Kind::custom) continue;
      for (const Value& operand : op->operands) {
        if (const auto found = origins_.find(operand); found != origins_.end()) read_.insert(found->second);
      }
    }
  }

  const Activity& activity_;
  std::unordered_map<Value, Value> origins_;  // from each version to the outermost loop's parameter
  std::unordered_set<Value> read_;
};

class Preparer : public ir::Rewriter {
 public:
  Preparer(ir::Builder& target, const ir::Region& region, std::size_t result_count)
      : Rewriter(target), activity_(region, result_count), carried_(region, activity_) {}

  bool repeats_reshapes() const { return !carried_.repeated_reshapes.empty(); }

  Values rewrite(const Op& op) override {
    const ir::Variables totals = totals_of(*op);
    switch (op->kind) {
      case Kind::while_loop: return counted(*op, totals);
      case Kind::for_loop:
      case Kind::if_else:
        if (totals.empty()) break;
        return rebuild_carrying(*this, *op, totals, std::bind_front(&Rewriter::inline_region, this));
      case Kind::accumulate:
        if (totals.empty() && !needs_undoing(*op)) break;
        return as_updates(*op, totals);
      case Kind::add_to:
        if (totals.empty()) break;
        add_by_update(*totals[0], (*this)(op->sizes), (*this)(op->operands[1]));
        return {};
      case Kind::reduce:
        if (!activity_.touches(op) || op->reducer() == ir::Reducer::sum) break;
        if (op->reducer() == ir::Reducer::product) return {product_loop(*op)};
        if (const Value best = through_winners(*this, activity_, *op)) return {best};
        if (has_float_sum(op->body())) return {reduce_stored(*op)};
        break;
      case Kind::read:
        if (carried_.repeated_reshapes.contains(op->operands[0])) return {read_through_reshape(*op)};
        break;
      default: break;
    }
    return clone(op);
  }

 private:
  /// The variables that stand for the accumulators that `op` adds to.
  ir::Variables totals_of(const ir::Operation& op) {
    ir::Variables variables;
    for (const Value& value : op.free_values) {
      if (const auto found = totals_.find(value); found != totals_.end()) variables.push_back(&found->second);
    }
    return variables;
  }

  Values counted(const ir::Operation& loop, const ir::Variables& totals) {
    Value trips = Size(0).value();
    Values results = rebuild_carrying(*this, loop, totals + ir::Variables{&trips},
                                      [&](const ir::Region& body, Values arguments) {
                                        replace_counters(loop, Size(trips), arguments);
                                        trips = (Size(trips) + 1).value();
                                        return inline_region(body, arguments);
                                      });
    trips.suggest_name("trips");
    return results;
  }

  /// An integer that only counts follows from the trip's number, and so needs no tape.
  void replace_counters(const ir::Operation& loop, const Size& trip, Values& arguments) const {
    const auto is_small = [](const Size& size) {
      constexpr std::int64_t most = 1024;  // so that it cannot wrap
      return size.constant() && size.offset() > -most && size.offset() < most;
    };
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      if (!arguments[k].is_scalar() || arguments[k].element() != ElementType::i64) continue;
      const Size first((*this)(loop.operands[k]));
      const Size step = Size(loop.body().results[k]) - Size(loop.body().parameters[k]);
      if (is_small(first) && is_small(step)) arguments[k] = (first + step * trip).value();
    }
  }

  bool needs_undoing(const ir::Operation& accumulate) const {
    constexpr std::int64_t small = 16;
    const auto accumulators = std::span(accumulate.body().parameters).last(accumulate.operands.size());
    for (std::size_t k = 0; k < accumulators.size(); ++k) {
      const Sizes& shape = accumulators[k].type().shape;
      if (carried_.is_read(accumulate.operands[k]) && product(shape).constant().value_or(small + 1) > small &&
          !covers(accumulate.body(), accumulators[k], shape)) {
        return true;
      }
    }
    return false;
  }

  Values as_updates(const ir::Operation& accumulate, const ir::Variables& outer_totals) {
    const ir::Region& body = accumulate.body();
    const Values indices = indices_of(body);
    ir::Variables own;
    for (const Value& initial : accumulate.operands) {
      own.push_back(&(totals_[body.parameters[indices.size() + own.size()]] = (*this)(initial)));
    }
    build_fors(builder, renew(indices), own + outer_totals, [&] {
      for (const Op& op : body.operations) visit(op);
    });
    Values results;
    for (const Value* total : own) results.push_back(*total);
    return results;
  }

  void add_by_update(Value& total, const Sizes& index, const Value& addend) {
    const Value sum = builder.apply(ir::Primitive::add, {builder.read(total, index), addend});
    std::vector<ir::Slice> where;
    for (const Size& position : index) where.push_back({position});
    total = index.empty() ? sum : builder.update(total, where, sum);
  }

  Value product_loop(const ir::Operation& reduce) {
    const Values indices = renew(reduce.body().parameters);
    Value product = ir::constant(reduce.types[0].element, 1);
    build_fors(builder, indices, {&product}, [&] {
      product.suggest_name("product");
      const Value factor = inline_region(reduce.body(), indices)[0];
      product = builder.apply(ir::Primitive::multiply, {product, factor});
    });
    return product;
  }

  Value reduce_stored(const ir::Operation& reduce) {
    const Value stored = stored_terms(*this, reduce);
    return builder.reduce(reduce.reducer(), stored.type().shape,
                          [&](const Sizes& index) { return builder.read(stored, index); });
  }

  Value read_through_reshape(const ir::Operation& read) {
    const Value whole = (*this)(read.operands[0].op()->operands[0]);
    const Sizes& shape = whole.type().shape;
    Size position = flatten((*this)(read.sizes), (*this)(read.operands[0].type().shape));
    Sizes index(shape.size());
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
      index[axis] = modulo(position, shape[axis]);
      position = floor_divide(position, shape[axis]);
    }
    index[0] = position;
    return builder.read(whole, index);
  }

  Activity activity_;
  CarriedTensors carried_;
  std::unordered_map<Value, Value> totals_;  // the current value of each accumulator that is now updated
};

/// Moves each nested reshape down to its first use. It then follows the reads that went through it, and is
/// the last use of a tensor that is changed in place under another shape.
class ReshapeSinker : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    const auto reordered = std::make_shared<ir::Operation>(*op);
    for (ir::Region& region : reordered->regions) {
      std::vector<Op>& ops = region.operations;
      for (auto next = ops.end(); next != ops.begin(); --next) {
        const Op& reshape = next[-1];
        if (reshape->kind != Kind::reshape) continue;
        const auto user =
            std::find_if(next, ops.end(), [&](const Op& later) { return later->uses(Value(reshape)); });
        const bool is_used = user != ops.end() || std::ranges::count(region.results, Value(reshape)) > 0;
        if (is_used) std::rotate(next - 1, next, user);
      }
    }
    return clone(reordered);
  }
};

}  // namespace

ir::Region prepare(ir::Builder& builder, const ir::Region& region, std::size_t result_count) {
  Preparer preparer(builder, region, result_count);
  const ir::Region prepared = preparer.clone_region(region);
  return preparer.repeats_reshapes() ? ReshapeSinker(builder).clone_region(prepared) : prepared;
}

}  // namespace tdl::autodiff
