#include "backend/cuda/plan/cluster.h"

#include <algorithm>

#include "backend/cuda/plan/placement.h"
#include "ir/analysis.h"
#include "ir/queries.h"

namespace tdl::cuda {
namespace {

using namespace ir;

constexpr std::size_t most_members = 32;
constexpr std::size_t heaviest = 800;  // operations in one kernel
/// What a thread may do alone for each element or row of a fused kernel.
constexpr double light_work = 400;

Sizes extents_in(const Values& indices) { return extents_of({without_units(indices)}); }

/// The position of the element that `reduction` reads of its largest tensor.
std::optional<Size> main_position(const Operation& reduction) {
  Op largest;
  walk(reduction.body(), [&](const Op& op) {
    const auto is_used = [&](const Value& index) { return op->uses(index); };
    if (op->kind != Kind::read || std::ranges::none_of(reduction.body().parameters, is_used)) return;
    if (!largest || estimate(op->operands[0].type().shape) > estimate(largest->operands[0].type().shape))
      largest = op;
  });
  return largest ? std::optional(flatten(largest->sizes, largest->operands[0].type().shape)) : std::nullopt;
}

std::int64_t stride_of(const std::optional<Size>& position, const Value& index) {
  return position ? std::abs(constant_step(*position, index)) : 0;
}

/// Such a map needs its threads in another order than its neighbours'.
bool transposes(const Form& form) {
  if (form.kind != Form::Kind::pointwise || form.outer.size() < 2) return false;
  const auto is_other_axis = [&](const Size& last) {
    return !last.depends_on(form.outer.back()) &&
           std::ranges::any_of(form.outer, [&](const Value& index) { return last.depends_on(index); });
  };
  return std::ranges::any_of(form.op->body().operations, [&](const Op& op) {
    return op->kind == Kind::read && op->uses(form.outer.back()) && is_other_axis(op->sizes.back());
  });
}

bool is_fusable(const Form& form) {
  const Operation& nest = *form.op;
  const Region& body = nest.body();
  double own_work = estimate_work(body);
  for (const Op& reduction : form.is_total() ? std::vector<Op>{} : form.reductions)
    own_work += estimate_work(reduction->body()) - estimate_work(*reduction);
  return nest.kind != Kind::accumulate && is_straight(nest) && !nest.is_layout() && !transposes(form) &&
         own_work <= light_work && std::ranges::all_of(body.results, &Value::is_scalar) &&
         holds_only_scalar_code(body) && (form.kind != Form::Kind::across || form.reductions.size() == 1);
}

}  // namespace

Values without_units(Values indices) {
  std::erase_if(indices, [](const Value& index) { return extent_of(index) == 1; });
  return indices;
}

Form::Form(const Op& nest) : op(nest) {
  const Region& body = nest->body();
  if (is_total()) {
    kind = Kind::along;
    reductions = {nest};
    inner = extents_in(body.parameters);
    return;
  }
  outer = without_units(indices_of(body));
  if (nest->kind != ir::Kind::map || !is_straight(*nest) || !holds_only_scalar_code(body)) return;
  Op longest;
  for (const Op& inside : body.operations) {
    if (inside->kind != ir::Kind::reduce || !is_known_outside(extents_of(inside->body()), *nest)) continue;
    if (!longest || estimate_work(*inside) > estimate_work(*longest)) longest = inside;
  }
  const Values summed = longest ? without_units(longest->body().parameters) : Values{};
  if (summed.empty()) return;

  const auto position = main_position(*longest);
  const Sizes extents = extents_in(summed);
  const std::int64_t outer_stride = outer.empty() ? 0 : stride_of(position, outer.back());
  const bool is_whole_row = summed.size() == 1 && stride_of(position, summed[0]) == 1 && outer_stride != 1 &&
                            (outer_stride == 0 || extents[0] == outer_stride);
  if (is_constant(extents) && estimate(extents) < 32 && !is_whole_row) return;
  kind = outer_stride == 1 || (outer_stride == 2 && !is_whole_row) ? Kind::across : Kind::along;
  inner = extents;
  for (const Op& inside : body.operations) {
    if (inside->kind == ir::Kind::reduce && extents_in(inside->body().parameters) == inner)
      reductions.push_back(inside);
  }
}

Cluster::Cluster(const Op& first) : members_{Form(first)} {
  const Form& form = members_[0];
  const Sizes outer = extents_in(form.outer);
  const bool is_across = form.kind == Form::Kind::across;
  extents_ = is_across ? joined(form.inner, outer) : joined(outer, form.inner);
  if (form.kind != Form::Kind::pointwise && !form.is_total())
    split_ = (is_across ? form.inner : outer).size();
}

Sizes Cluster::rows() const {
  if (members_.size() == 1) return split_ ? extents_in(members_[0].outer) : Sizes{};
  return {extents_.begin(), extents_.begin() + static_cast<std::ptrdiff_t>(split_.value_or(0))};
}

Sizes Cluster::columns() const {
  if (members_.size() == 1 && split_) return members_[0].inner;
  return {extents_.begin() + static_cast<std::ptrdiff_t>(split_.value_or(0)), extents_.end()};
}

std::vector<std::pair<Value, std::size_t>> Cluster::axes_of(const Form& member) const {
  std::vector<std::pair<Value, std::size_t>> axes;
  const auto add = [&](const Values& indices, std::size_t axis) {
    for (const Value& index : without_units(indices)) axes.emplace_back(index, axis++);
  };
  add(member.outer, crosses(member) ? member.inner.size() : 0);
  for (const Op& reduction : member.reductions)
    add(reduction->body().parameters, crosses(member) ? 0 : member.outer.size());
  return axes;
}

bool Cluster::adopt_shape(const Form& form) {
  const Cluster alone(form.op);
  if (!alone.split_) return alone.extents_ == extents_ || (split_ > 0U && alone.extents_ == rows());
  if (split_) return alone.split_ == split_ && alone.extents_ == extents_;
  const bool were_rows = form.kind == Form::Kind::along && extents_in(form.outer) == extents_;
  if (alone.extents_ != extents_ && !were_rows) return false;
  extents_ = alone.extents_;
  split_ = alone.split_;
  return true;
}

bool Cluster::is_aligned(const Form& user) const {
  const auto producer_of = [&](const Value& value) {
    const auto found = std::ranges::find(members_, value.op(), &Form::op);
    return found == members_.end() ? nullptr : &*found;
  };
  const auto is_unfinished = [&](const Value& value) {
    const Form* producer = producer_of(value);
    return producer != nullptr && (producer->is_total() || crosses(*producer));
  };
  if (std::ranges::any_of(user.op->free_values, is_unfinished)) return false;
  if (crosses(user)) {
    // What follows its reduction runs in a later kernel.
    Region rest = user.op->body();
    std::erase(rest.operations, user.reductions[0]);
    for (const Op& op : slice_for(rest, rest.results)) {
      if (std::ranges::any_of(op->free_values, producer_of)) return false;
    }
  }
  const auto axes = axes_of(user);
  bool aligned = true;
  walk(user.op->body(), [&](const Op& op) {
    const Form* producer = op->kind == Kind::read ? producer_of(op->operands[0]) : nullptr;
    if (producer == nullptr) return;
    std::size_t axis = 0;
    for (std::size_t k = 0; k < op->sizes.size(); ++k) {
      const Size& index = op->sizes[k];
      aligned = aligned && (op->operands[0].type().shape[k] == 1
                                ? !has_bound(index)
                                : index.variable() &&
                                      std::ranges::count(axes, std::pair(*index.variable(), axis++)) > 0);
    }
  });
  return aligned;
}

bool Cluster::is_worthwhile() const {
  std::size_t weight = 0;
  for (const Form& member : members_) weight += member.op->weight;
  if (members_.size() > most_members || weight > heaviest) return false;
  if (!split_) return true;
  const double length = estimate(columns());
  if (std::ranges::any_of(members_, [&](const Form& member) { return crosses(member); })) {
    // Each thread keeps the sums of its columns in registers.
    return is_constant(columns()) && length >= 32 && length <= 4096 && estimate(rows()) >= 256;
  }
  // A block for each row would leave the chip idle.
  return !is_constant(rows()) || estimate(rows()) >= 32 || length <= 32768;
}

bool Cluster::try_to_join(const Op& nest) {
  const Form form(nest);
  if (!is_fusable(form) || !is_fusable(members_[0])) return false;
  Cluster grown = *this;
  grown.members_.push_back(form);
  if (!grown.adopt_shape(form) || !grown.is_worthwhile() || !grown.is_aligned(form)) return false;
  *this = std::move(grown);
  return true;
}

}  // namespace tdl::cuda
