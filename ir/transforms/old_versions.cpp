#include "ir/transforms/old_versions.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/control.h"
#include "ir/transforms/few_elements.h"
#include "ir/transforms/simplify.h"

namespace tdl::ir {
namespace {

/// The outer tensors that an operation updates in part, itself or in a branch.
Values updated_by(const Operation& op) {
  if (op.kind == Kind::update)
    return is_small_part(op.operands[1].type().shape, op.types[0].shape) ? Values{op.operands[0]} : Values{};
  Values tensors;
  for (const Value& tensor : consumed_operands(op)) {
    if (is_small_part({}, tensor.type().shape)) tensors.push_back(tensor);
  }
  for (const Region& branch : op.kind == Kind::if_else ? std::span(op.regions) : std::span<const Region>()) {
    for (const Op& inner : branch.operations) {
      std::ranges::copy_if(updated_by(*inner), std::back_inserter(tensors),
                           [&](const Value& v) { return op.uses(v); });
    }
  }
  return tensors;
}

/// The position of each tensor's last use; past the last operation if it is yielded.
std::unordered_map<Value, std::size_t> last_uses(const std::vector<Op>& operations, const Values& results) {
  std::unordered_map<Value, std::size_t> last;
  for (std::size_t position = 0; position <= operations.size(); ++position) {
    for (const Value& value : position < operations.size() ? operations[position]->free_values : results) {
      if (!value.is_scalar()) last[value] = position;
    }
  }
  return last;
}

/// The region's operations, with each update, and what needs it, after the old version's other uses.
std::vector<Op> with_updates_last(const Region& region) {
  std::vector<Op> order = region.operations;
  auto last = last_uses(order, {});
  for (std::size_t position = order.size(); position-- > 0;) {
    std::size_t end = position + 1;
    for (const Value& tensor : updated_by(*order[position])) end = std::max(end, last.at(tensor) + 1);
    if (end == position + 1) continue;
    std::unordered_set<const Operation*> waiting{order[position].get()};
    bool can_wait = !order[position]->has_check && !order[position]->has_effect;
    for (const Op& op : std::span(order).first(end).subspan(position + 1)) {
      if (std::ranges::none_of(op->free_values,
                               [&](const Value& v) { return waiting.contains(v.op().get()); }))
        continue;
      waiting.insert(op.get());
      can_wait = can_wait && !op->has_check && !op->has_effect;
    }
    if (!can_wait) continue;
    std::ranges::stable_partition(std::span(order).first(end).subspan(position),
                                  [&](const Op& op) { return !waiting.contains(op.get()); });
    last = last_uses(order, {});
  }
  return order;
}

bool uses_old_version(const Region& region) {
  const auto last = last_uses(region.operations, region.results);
  for (std::size_t position = 0; position < region.operations.size(); ++position) {
    const auto is_used_later = [&](const Value& tensor) { return last.at(tensor) > position; };
    if (std::ranges::any_of(updated_by(*region.operations[position]), is_used_later)) return true;
  }
  return false;
}

class Sparer : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::read) return {element(op->operands[0], (*this)(op->sizes))};
    const bool repeats = is_loop(*op) || is_nest(*op);
    if (!repeats && (op->kind != Kind::if_else || !is_live_ || (*this)(op->operands[0]).constant()))
      return clone(op);
    Operation copy{.kind = op->kind, .operands = (*this)(op->operands), .attribute = op->attribute};
    if (repeats) builder.consume(copy.operands);
    const Liveness outer = is_live_;
    for (const Region& region : op->regions) {
      if (repeats) {
        builder.open(renew(region.parameters));
      } else {
        builder.open_branch(copy.operands[0], copy.regions.empty());
      }
      const auto overwritten = overwritten_;
      const Values before = (*this)(op->free_values);
      copy.regions.push_back(builder.close(
          rebuild(region, [&](const Value& tensor) { return repeats ? op->uses(tensor) : outer(tensor); })));
      overwritten_ = overwritten;
      for (std::size_t k = 0; k < before.size(); ++k) {
        if (!before[k].is_scalar()) bind(op->free_values[k], before[k]);
      }
    }
    is_live_ = outer;
    return builder.emit(std::move(copy));
  }

 private:
  using Liveness = std::function<bool(const Value& tensor)>;
  /// How a version differs from the one that took its memory.
  struct Overwritten {
    Value next;
    std::vector<Slice> where;
    Value elements;
  };

  Values rebuild(const Region& region, const Liveness& is_live_outside) {
    const std::vector<Op> order = with_updates_last(region);
    const auto last = last_uses(order, region.results);
    const auto used_from = [&](std::size_t position) {
      return [&, position](const Value& tensor) {
        return is_live_outside(tensor) || (last.contains(tensor) && last.at(tensor) >= position);
      };
    };
    for (std::size_t position = 0; position < order.size(); ++position) {
      const Op& op = order[position];
      is_live_ = used_from(position + 1);
      if (op->kind != Kind::if_else && op->kind != Kind::read) put_back(op->free_values, used_from(position));
      if (op->kind == Kind::update && !is_live_outside(op->operands[0])) set_aside(op);
      visit(op);
    }
    put_back(region.results, used_from(order.size()));
    return (*this)(region.results);
  }

  /// Whether it, or a version before it, will be used.
  bool is_wanted(const Value& tensor) const {
    return is_live_(tensor) || std::ranges::any_of(overwritten_, [&](const auto& entry) {
             return entry.second.next == tensor && is_wanted(entry.first);
           });
  }

  void set_aside(const Op& update) {
    const Value& tensor = update->operands[0];
    const std::vector<Slice> where = slices_of(*update);
    const auto is_plain = [](const Slice& slice) { return slice.step.value_or(1) == 1; };
    if (updated_by(*update).empty() || !std::ranges::all_of(where, is_plain) ||
        overwritten_.contains(tensor) || !is_wanted(tensor))
      return;
    const Value elements = builder.tabulate(
        (*this)(update->operands[1].type().shape),
        [&](const Sizes& offsets) { return builder.read((*this)(tensor), position_in(where, offsets)); });
    overwritten_[tensor] = {Value(update), where, elements};
  }

  void put_back(const Values& tensors, const Liveness& is_live) {
    for (const Value& tensor : tensors) {
      if (!overwritten_.contains(tensor)) continue;
      bool is_free = true;
      for (Value later = tensor; overwritten_.contains(later);) {
        later = overwritten_.at(later).next;
        is_free = is_free && !is_live(later);
      }
      if (is_free) restore(tensor);
    }
  }

  Value restore(const Value& tensor) {
    if (const auto entry = overwritten_.extract(tensor))
      bind(tensor,
           builder.update(restore(entry.mapped().next), entry.mapped().where, entry.mapped().elements));
    return (*this)(tensor);
  }

  Value element(const Value& tensor, const Sizes& index) {
    const auto found = overwritten_.find(tensor);
    if (found == overwritten_.end()) return builder.read((*this)(tensor), index);
    const auto& [next, where, elements] = found->second;
    return read_under(builder, where, elements, index, [&, later = next] { return element(later, index); });
  }

  Liveness is_live_;  // after the present operation; empty outside loops
  std::unordered_map<Value, Overwritten> overwritten_;
};

}  // namespace

Function spare_old_versions(const Function& function) {
  bool has_any = false;
  const std::function<void(const Region&, bool)> survey = [&](const Region& region, bool repeats) {
    has_any = has_any || (repeats && uses_old_version(region));
    for (const Op& op : region.operations) {
      for (const Region& inner : op->regions) survey(inner, repeats || is_loop(*op) || is_nest(*op));
    }
  };
  survey(function.body, false);
  Builder builder;
  return has_any ? remove_dead_code(Sparer(builder).run(function)) : function;
}

}  // namespace tdl::ir
