#include "backend/optimise/sparse_updates.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// `base + scale * total`, or `base - scale * total`, element by element.
struct Update {
  Value base;
  Value total;
  Value scale;
  bool subtracts = false;
};

Value tensor_read_whole(const Operation& map, const Value& element) {
  const Operation& read = *element.op();
  const bool is_whole = read.kind == Kind::read && read.sizes == as_sizes(map.body().parameters) &&
                        read.operands[0].type() == map.types[0];
  return is_whole ? read.operands[0] : Value();
}

Value accumulator_of(const Value& total) { return carried_parameter(total.op()->body(), total.position()); }

/// Whether it is a scatter by data into zeros, with no more additions than elements as far as can be told.
bool is_sparse(const Value& total) {
  const Operation& scatter = *total.op();
  if (scatter.kind != Kind::accumulate || !is_float(total.element())) return false;
  const Operation& initial = *scatter.operands[total.position()].op();
  if (!is_fill(initial) || initial.types.size() != 1 || !is_constant(initial.body().results[0], 0))
    return false;
  bool is_by_data = true;
  double additions = 0;
  walk(scatter.body(), [&](const Op& op) {
    if (op->kind != Kind::add_to || op->operands[0] != accumulator_of(total)) return;
    is_by_data = is_by_data && is_computed_inside(op->sizes[0], scatter);
    additions +=
        estimate(extents_of(scatter.body())) * estimate(total.type().shape) / estimate(total.type().shape[0]);
  });
  return is_by_data && (!total.type().shape[0].constant() || additions <= estimate(total.type().shape));
}

std::optional<Update> as_update(const Operation& map) {
  if (map.kind != Kind::map || map.types.size() != 1 || map.is_layout() || !map.is_pure())
    return std::nullopt;
  const Value& result = map.body().results[0];
  const bool subtracts = is_primitive(result, Primitive::subtract);
  if (!subtracts && !is_primitive(result, Primitive::add)) return std::nullopt;
  for (std::size_t side = subtracts ? 1 : 0; side < 2; ++side) {
    Value step = result.op()->operands[side];
    Update update{.base = tensor_read_whole(map, result.op()->operands[1 - side]),
                  .scale = constant(result.element(), 1),
                  .subtracts = subtracts};
    for (std::size_t k = 0; k < 2 && is_primitive(step, Primitive::multiply); ++k) {
      const Values factors = step.op()->operands;
      if (!factors[k].constant() && !map.uses(factors[k])) continue;
      update.scale = factors[k];
      step = factors[1 - k];
      break;
    }
    update.total = tensor_read_whole(map, step);
    if (update.base && update.total && update.base.op() != update.total.op() && is_sparse(update.total))
      return update;
  }
  return std::nullopt;
}

/// Emits a scatter again for one of its totals, scaled.
class Scaler : public Rewriter {
 public:
  Scaler(const Rewriter& outer, const Update& update) : Rewriter(outer), update_(update) {}

  /// Copies the elements of the base that the terms need, so that the base itself can be overwritten.
  void set_old_elements_aside() {
    for (const Op& read : scatter_.operations) {
      if (read->kind != Kind::read || read->operands[0] != update_.base || indices_.empty()) continue;
      Values own;
      for (const Value& index : indices_)
        bind(index, own.emplace_back(make_index(maximum((*this)(extent_of(index)), 0), index.name())));
      builder.open(own);
      for (const Op& needed : slice_for(scatter_, {Value(read)})) visit(needed);
      set_aside_.emplace(read.get(), builder.layout(builder.close({(*this)(Value(read))})));
    }
  }

  Values rewrite(const Op& op) override {
    if (const auto aside = set_aside_.find(op.get()); aside != set_aside_.end())
      return {builder.read(aside->second, as_sizes((*this)(indices_)))};
    if (op->kind != Kind::add_to || op->operands[0] != accumulator_of(update_.total)) return clone(op);
    const Value term = builder.apply(Primitive::multiply, {(*this)(update_.scale), (*this)(op->operands[1])});
    builder.add_to((*this)(op->operands[0]), (*this)(op->sizes),
                   update_.subtracts ? builder.apply(Primitive::negate, {term}) : term);
    return {};
  }

 private:
  const Update& update_;
  const Region& scatter_ = update_.total.op()->body();
  Values indices_ = indices_of(scatter_);
  std::unordered_map<const Operation*, Value> set_aside_;
};

class Updater : public Rewriter {
 public:
  Updater(Builder& target, const Region& body) : Rewriter(target) {
    const auto count_uses = [&](const Values& values) {
      for (const Value& value : values) uses_[value] += value.op()->kind == Kind::accumulate ? 1 : 0;
    };
    count_uses(body.results);
    walk(body, [&](const Op& op) {
      count_uses(op->operands);
      for (const Region& region : op->regions) count_uses(region.results);
    });
  }

  Values rewrite(const Op& op) override {
    const auto update = as_update(*op);
    // A scatter that does more than this would have to run twice.
    if (!update || uses_[update->total] != 1 || !update->total.op()->is_pure() ||
        update->total.op()->types.size() != 1)
      return clone(op);
    const Values base{(*this)(update->base)};
    Scaler scaler(*this, *update);
    scaler.set_old_elements_aside();
    builder.consume(base);
    return builder.accumulate(base, scaler.clone_region(update->total.op()->body()));
  }

 private:
  std::unordered_map<Value, int> uses_;
};

}  // namespace

Function update_sparsely(const Function& function) {
  bool has_update = false;
  walk(function.body, [&](const Op& op) { has_update = has_update || as_update(*op); });
  Builder builder;
  return has_update ? Updater(builder, function.body).run(function) : function;
}

}  // namespace tdl::schedule
