#include "backend/plan/operand.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// Notes whether every read that it emits is in range.
class CheckedCopier : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    for (std::size_t axis = 0; op->kind == Kind::read && axis < op->sizes.size(); ++axis) {
      const Size index = (*this)(op->sizes[axis]);
      const Size size = (*this)(op->operands[0]).type().shape[axis];
      is_safe =
          is_safe && builder.proves_non_negative(index) && builder.proves_non_negative(size - 1 - index);
    }
    is_safe = is_safe && op->kind != Kind::bound;
    return clone(op);
  }

  bool is_safe = true;
};

/// Makes one axis of the `count` that stand before the last, in a copy's body and in the `index` that reads
/// it.
void merge_axes(Builder& builder, Region& body, Sizes& index, std::ptrdiff_t count) {
  const std::ptrdiff_t first = std::ssize(index) - 1 - count;
  const Sizes all_extents = extents_of(body);
  const Sizes extents(all_extents.begin() + first, all_extents.end() - 1);
  const Size position = flatten(Sizes(index.begin() + first, index.end() - 1), extents);
  index.insert(index.erase(index.begin() + first, index.end() - 1), position);

  Values arguments = make_indices(all_extents);
  Values indices = arguments;
  Size rest(*indices.insert(indices.erase(indices.begin() + first, indices.end() - 1),
                            make_index(product(extents))));
  for (std::ptrdiff_t axis = count; axis-- > 1;) {
    arguments[first + axis] = modulo(rest, extents[axis]).value();
    rest = floor_divide(rest, extents[axis]);
  }
  arguments[first] = rest.value();
  builder.open(indices);
  body = builder.close(Rewriter(builder).inline_region(body, arguments));
}

}  // namespace

Operand::Operand(const Region& scope, const Value& value, const Sizes& guards)
    : value_(value), slice_{{}, slice_for(scope, {value}), {value}}, scope_indices_(scope.parameters) {
  const Values used = free_values(slice_);
  for (const Value& index : scope.parameters) {
    if (std::ranges::count(used, index) > 0) slice_.parameters.push_back(index);
  }
  for (const Size& guard : guards) {
    if (takes_guard(guard)) guards_.push_back(guard);
  }
  find_axes();
}

bool Operand::uses(const Value& index) const { return std::ranges::count(slice_.parameters, index) > 0; }

bool Operand::takes_guard(const Size& guard) const {
  return std::ranges::all_of(scope_indices_,
                             [&](const Value& index) { return uses(index) || !guard.depends_on(index); });
}

bool Operand::has_guard(const Size& guard) const { return std::ranges::count(guards_, guard) > 0; }

bool Operand::is_plain() const {
  return guards_.empty() && slice_.operations.size() == 1 && value_.op()->kind == Kind::read;
}

std::optional<Size> Operand::stride(const Value& index) const {
  Op largest;
  walk(slice_, [&](const Op& op) {
    if (op->kind != Kind::read) return;
    if (!largest || estimate(op->operands[0].type().shape) > estimate(largest->operands[0].type().shape))
      largest = op;
  });
  return largest ? flatten(largest->sizes, largest->operands[0].type().shape).coefficient_of(index) : Size(1);
}

const Operand::Axis& Operand::axis_of(const Value& index) const {
  return *std::ranges::find_if(axes_,
                               [&](const Axis& axis) { return std::ranges::count(axis.indices, index) > 0; });
}

double Operand::estimate_size() const {
  double size = 1;
  for (const Axis& axis : axes_) size *= estimate(axis.extent);
  return size;
}

void Operand::find_axes() {
  // Every polynomial through which the factor sees its indices.
  Sizes views = guards_;
  const auto note = [&](const Values& values) {
    for (const Value& value : values) {
      if (value.is_scalar() && value.element() == ElementType::i64) views.emplace_back(value);
    }
  };
  note(slice_.results);
  walk(slice_, [&](const Op& op) {
    views.insert(views.end(), op->sizes.begin(), op->sizes.end());
    if (op->kind == Kind::primitive && is_comparison(op->primitive()) &&
        op->operands[0].element() == ElementType::i64) {
      views.push_back(Size(op->operands[0]) - Size(op->operands[1]));
    } else {
      note(op->operands);
    }
    for (const Region& region : op->regions) {
      note(region.results);
      for (const Size& extent : extents_of(region)) views.push_back(extent);
    }
  });
  Values linear = slice_.parameters;
  std::erase_if(linear, [&](const Value& index) {
    return std::ranges::any_of(
        views, [&](const Size& view) { return view.depends_on(index) && constant_step(view, index) == 0; });
  });
  const auto linear_part = [&](const Size& view) {
    Size part;
    for (const Value& index : linear) part = part + Size(index) * constant_step(view, index);
    return part;
  };

  for (const Value& index : slice_.parameters) {
    if (std::ranges::any_of(axes_,
                            [&](const Axis& axis) { return std::ranges::count(axis.indices, index) > 0; }))
      continue;
    axes_.push_back({{index}, index, Size(index), maximum(extent_of(index), 0)});
    const auto first =
        std::ranges::find_if(views, [&](const Size& view) { return linear_part(view).depends_on(index); });
    if (first == views.end()) continue;
    Size form = linear_part(*first);
    if (std::ranges::none_of(linear, [&](const Value& v) { return constant_step(form, v) == 1; }))
      form = -form;

    Axis window{.position = form, .extent = 1};
    for (const Value& member : linear) {
      const std::int64_t step = constant_step(form, member);
      if (step == 0) continue;
      window.indices.push_back(member);
      if (step == 1) window.carrier = member;
      window.extent = window.extent + (extent_of(member) - 1) * std::abs(step);
      if (step < 0) window.position = window.position - (extent_of(member) - 1) * step;
    }
    const bool is_only_view = std::ranges::all_of(views, [&](const Size& view) {
      const Size part = linear_part(view);
      return part == form || part == -form ||
             std::ranges::none_of(window.indices, [&](const Value& v) { return part.depends_on(v); });
    });
    window.extent = maximum(window.extent, 0);
    if (window.carrier && is_only_view && estimate(window.extent) < estimate(extents_of({window.indices})))
      axes_.back() = window;
  }
}

std::ptrdiff_t Operand::short_run(std::span<const Axis* const> axes) const {
  constexpr std::int64_t long_enough = 64;
  std::ptrdiff_t count = 0;
  Size length = 1;
  for (auto axis = axes.rbegin(); is_plain() && axis != axes.rend(); ++axis, ++count) {
    const bool continues = (*axis)->indices.size() == 1 && stride((*axis)->carrier) == length;
    if (!continues || length.constant().value_or(long_enough) >= long_enough || length == 0) break;
    length = length * (*axis)->extent;
  }
  return count;
}

std::optional<Operand::Stored> Operand::store(Builder& builder,
                                              const std::function<Value(const Value&)>& outer,
                                              const Arrangement& arrangement, bool was_guarded) const {
  const auto& [order, leading, panel, has_unit_step] = arrangement;
  CheckedCopier copier(builder);
  Values outer_values = free_values(slice_);
  for (const Size& guard : guards_)
    guard.for_each_value([&](const Value& value) { outer_values.push_back(value); });
  for (const Value& value : outer_values) copier.bind(value, outer(value));

  // An axis stands where the last of its indices does.
  std::vector<const Axis*> ordered;
  std::size_t leading_axes = 0;
  for (std::size_t k = 0; k < order.size(); ++k) {
    if (!uses(order[k])) continue;
    std::erase(ordered, &axis_of(order[k]));
    ordered.push_back(&axis_of(order[k]));
    if (k < leading) leading_axes = ordered.size();
  }
  Stored stored;
  Values indices;
  Sizes guards;
  bool has_window = false;
  for (const Axis* axis : ordered) {
    const Size extent = copier(axis->extent);
    const bool is_cut = panel > 0 && axis == ordered.back();
    const std::int64_t phases =
        has_unit_step && axis == ordered.back() ? constant_step(axis->position, order.back()) : 1;
    Size position;
    if (phases > 1) {
      position = Size(indices.emplace_back(make_index(phases)));
      position = position +
                 Size(indices.emplace_back(make_index(floor_divide(extent + phases - 1, phases)))) * phases;
      stored.index.insert(stored.index.end(),
                          {modulo(axis->position, phases), floor_divide(axis->position, phases)});
      guards.push_back(when_entered(extent) - 1 - position);
    } else {
      position = Size(indices.emplace_back(make_index(is_cut ? panel : extent, axis->carrier.name())));
      stored.index.push_back(is_cut ? modulo(axis->position, panel) : axis->position);
    }
    if (is_cut) {
      const auto at = static_cast<std::ptrdiff_t>(std::min(leading_axes, indices.size() - 1));
      const Value number = make_index(floor_divide(extent + panel - 1, panel));
      indices.insert(indices.begin() + at, number);
      stored.index.insert(stored.index.begin() + at, floor_divide(axis->position, panel));
      position = position + Size(number) * panel;
      guards.push_back(when_entered(extent) - 1 - position);
    }
    for (const Value& index : axis->indices) copier.bind(index, Size(0).value());
    copier.bind(axis->carrier, (position - copier(axis->position)).value());
    has_window = has_window || axis->indices.size() > 1;
  }
  for (const Size& guard : guards_) guards.push_back(copier(guard));

  builder.open(indices);
  const Value condition = builder.all_non_negative(guards);
  builder.open_branch(condition, true);
  for (const Op& op : slice_.operations) copier.visit(op);
  Region taken = builder.close({copier(value_)});
  const Value element =
      builder.if_else(condition, std::move(taken), {.results = {constant(value_.element(), 0)}})[0];
  Region body = builder.close({element});

  // The copy is made even if the nest makes no trips, and without the guards that went to the other factor.
  const bool always_ran =
      !was_guarded && !has_window && std::ranges::all_of(scope_indices_, [&](const Value& index) {
        return uses(index) || extent_of(index).constant().value_or(0) > 0;
      });
  if (!copier.is_safe && !always_ran) return std::nullopt;
  if (panel > 0) {
    const std::ptrdiff_t count = short_run(
        std::span(ordered).first(ordered.size() - 1).subspan(std::min(leading_axes, ordered.size() - 1)));
    if (count > 1) merge_axes(builder, body, stored.index, count);
  }
  stored.tensor = builder.layout(std::move(body));
  return stored;
}

}  // namespace tdl::schedule
