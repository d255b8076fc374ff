#include "backend/schedule/contractions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backend/schedule/lower/vector_plan.h"
#include "backend/schedule/operand.h"
#include "backend/schedule/traffic.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

std::optional<Contraction> as_contraction(const Op& reduction, Contraction found) {
  if (reduction->reducer() != Reducer::sum || !is_float(reduction->types[0].element)) return std::nullopt;
  const Values& inner = reduction->body().parameters;
  if (Dependents(found.scope, found.outer_indices).include(extents_of(reduction->body())))
    return std::nullopt;
  found.reduction = reduction;
  found.scope.parameters.insert(found.scope.parameters.end(), inner.begin(), inner.end());
  for (const Region* region = &reduction->body();;) {
    found.scope.operations.insert(found.scope.operations.end(), region->operations.begin(),
                                  region->operations.end());
    found.product = region->results[0];
    const Operation& last = *found.product.op();
    if (std::ranges::count(region->operations, found.product.op()) == 0) return std::nullopt;
    if (is_primitive(found.product, Primitive::multiply)) break;
    if (last.kind != Kind::if_else || last.types.size() != 1 || !is_constant(last.regions[1].results[0], 0) ||
        !collect_facts(last.operands[0], true, found.guards)) {
      return std::nullopt;
    }
    found.is_guarded = true;
    region = last.regions.data();
  }
  return std::ranges::all_of(found.guards, is_free_of_data) ? std::optional(found) : std::nullopt;
}

void find_contractions(const Region& region, Contraction around, std::vector<Contraction>& contractions) {
  for (const Op& op : region.operations) {
    if (op->kind == Kind::reduce) {
      if (auto contraction = as_contraction(op, around)) contractions.push_back(std::move(*contraction));
    } else if (op->kind == Kind::if_else) {
      Contraction guarded = around;
      guarded.is_guarded = true;
      for (const Region& branch : op->regions) find_contractions(branch, guarded, contractions);
    }
    around.scope.operations.push_back(op);
  }
}

/// One way to lay a contraction's operands out, and about how many cycles it takes.
struct Layout {
  std::size_t vector_operand = 0;
  Value vector_index;
  bool copies_vector_operand = false;
  int panel = 0;
  bool copies_row_operand = false;
  double cycles = 0;
};

class LayoutChooser {
 public:
  LayoutChooser(const Contraction& contraction, const std::array<Operand, 2>& operands,
                const std::array<double, 2>& repeats, const loops::Machine& machine)
      : repeats_(repeats),
        outer_(contraction.outer_indices),
        inner_(contraction.reduction->body().parameters),
        limits_(range_limits(*contraction.reduction)),
        operands_(operands),
        machine_(machine),
        element_(contraction.product.element()) {}

  std::optional<Layout> choose() const {
    std::optional<Layout> best;
    const double terms = estimate(extents_of({outer_})) * depth();
    if (terms < 2048) return best;
    if (std::min(reuse_of(0) * repeats_[0], reuse_of(1) * repeats_[1]) < 2) {
      // With no tile to fill, a copy pays only for a guarded window, whose elements are each read several
      // times.
      for (std::size_t side = 0; side < 2; ++side) {
        if (operands_[side].is_plain() || !operands_[1 - side].is_plain() ||
            operands_[side].estimate_size() * 4 > terms)
          continue;
        best = Layout{.vector_operand = 1 - side, .copies_row_operand = true};
      }
      return best;
    }
    for (const Value& index : outer_) {
      if (operands_[0].uses(index) == operands_[1].uses(index) || extent_of(index) == 1) continue;
      const auto layout = along(index, operands_[0].uses(index) ? 0 : 1);
      if (layout && (!best || layout->cycles <= best->cycles)) best = layout;
    }
    return best;
  }

 private:
  double depth() const { return estimate(extents_of({inner_})); }

  /// How many results each element of an operand takes part in.
  double reuse_of(std::size_t side) const {
    double reuse = 1;
    for (const Value& index : outer_) reuse *= operands_[side].uses(index) ? 1 : estimate(extent_of(index));
    return reuse;
  }

  /// The bytes between one term's element and the next's.
  double term_stride(const Operand& operand) const {
    const auto last = std::find_if(inner_.rbegin(), inner_.rend(),
                                   [&](const Value& v) { return extent_of(v) != 1 && operand.uses(v); });
    return last == inner_.rend()
               ? 0
               : estimate(operand.stride(*last).value_or(1)) * static_cast<double>(byte_size(element_));
  }

  /// The part of the row operand that one strip of the vector operand meets, if it outgrows the cache, is
  /// fetched anew for each strip. Two passes hide behind the arithmetic.
  double elements_read_again(std::size_t vector_side, double lanes) const {
    const Operand& scalars = operands_[1 - vector_side];
    const double room = static_cast<double>(machine_.level2_bytes) / static_cast<double>(byte_size(element_));
    double batch = 1;
    for (const Value& index : outer_)
      batch *= scalars.uses(index) && operands_[vector_side].uses(index) ? estimate(extent_of(index)) : 1;
    // A sum too long for one strip to stay in cache is cut, which spares both operands.
    if (scalars.estimate_size() / batch <= 4 * room || depth() * lanes > room) return 0;
    const double strips = reuse_of(1 - vector_side) / std::max(room / 2 / depth(), lanes);
    return scalars.estimate_size() * std::max(strips - 2, 0.0);
  }

  std::optional<Layout> along(const Value& index, std::size_t side) const {
    const Operand& vectors = operands_[side];
    const Operand& scalars = operands_[1 - side];
    const Operand::Axis& axis = vectors.axis_of(index);
    const bool is_window = axis.indices.size() > 1;
    const std::int64_t step = axis.position.coefficient_of(index).value_or(0).constant().value_or(0);
    if (step < 1 || step > 4) return std::nullopt;

    double most_rows = 1;
    for (const Value& other : outer_) most_rows *= vectors.uses(other) ? 1 : estimate(extent_of(other));
    const double columns = estimate(extent_of(index));
    const double width = machine_.lanes(element_);
    const auto [lanes, rows] = register_tile(machine_, element_, columns, most_rows);

    Layout layout{.vector_operand = side, .vector_index = index};
    const bool is_contiguous = vectors.stride(index) == Size(1);
    // Rows far apart fall into few cache sets, and defeat the prefetcher.
    const double vector_stride = term_stride(vectors);
    const bool is_fresh = vectors.is_plain() && vectors.value().op()->operands[0].op()->kind == Kind::map;
    const double reuse_to_pay = is_fresh && std::fmod(vector_stride, 512) != 0 ? 32 : 12;
    const bool is_sparse =
        !is_window && vector_stride > 256 && depth() >= 32 && reuse_of(side) * repeats_[side] >= reuse_to_pay;
    layout.copies_vector_operand = step > 1 || !vectors.is_plain() || !is_contiguous || is_sparse;
    if (layout.copies_vector_operand && !is_window && (columns > 4 * width || !extent_of(index).constant()))
      layout.panel = lanes;
    const double stride = term_stride(scalars);
    const bool thrashes =
        depth() > 512
            ? stride >= 256 && reuse_of(1 - side) >= (is_constant(extents_of({outer_})) ? 32 : 128)
            : stride > 0 && std::fmod(stride, 1024) == 0 && depth() >= 128 && reuse_of(1 - side) >= 128;
    layout.copies_row_operand = !scalars.is_plain() || thrashes;

    // Two multiply-adds and two loads start each cycle, and a sum can be added to every fourth. A window's
    // vectors often straddle cache lines.
    const auto step_cycles = [&, tile_rows = static_cast<double>(rows)](double count) {
      const double loads = tile_rows + count * (is_window ? 1.5 : 1);
      return std::max({tile_rows * count / 2, loads * 0.6, 4.4}) * (is_window ? 1.03 : 1);
    };
    const double results = estimate(extents_of({outer_}));
    const double left = std::fmod(columns, lanes);
    const double row_cycles = std::floor(columns / lanes) * step_cycles(lanes / width) +
                              (left > 0 ? step_cycles(std::ceil(left / width)) : 0);
    layout.cycles = results * depth() * row_cycles / columns / rows;
    // Of sizes that are not known, a batch may be 1, and an image's width seldom fills whole vectors.
    if (!extent_of(index).constant() && columns > width)
      layout.cycles *= index == outer_[0] ? 2 : is_window ? 1.2 : 1;
    // Lanes that disagree on a limit cannot stop at it.
    if (std::ranges::any_of(limits_, [&](const Size& limit) { return limit.depends_on(index); }))
      layout.cycles *= 1.2;
    // A large operand that the rows walk down in place is waited for line by line.
    if (!layout.copies_row_operand && stride >= 1024 &&
        is_large_matrix(scalars.value().op()->operands[0], scalars.estimate_size() / 2))
      layout.cycles += scalars.estimate_size();
    layout.cycles += elements_read_again(side, lanes) / 4;
    if (layout.copies_vector_operand)
      layout.cycles += vectors.estimate_size() * (is_contiguous ? 0.4 : 0.8) / repeats_[side];
    if (layout.copies_row_operand) layout.cycles += scalars.estimate_size() * 0.6 / repeats_[1 - side];
    const auto last =
        std::find_if(outer_.rbegin(), outer_.rend(), [](const Value& v) { return extent_of(v) != 1; });
    if (index != *last) layout.cycles += results * 2;
    return layout;
  }

  std::array<double, 2> repeats_;  // how often a loop around the nest reuses a copy of each operand
  const Values& outer_;
  const Values& inner_;
  Sizes limits_;
  const std::array<Operand, 2>& operands_;
  const loops::Machine& machine_;
  ElementType element_;
};

struct Summed {
  Value index;
  Size extent;
};

/// The summed indices, in the order of their loops. A guard that ends one early in some phases of a stride,
/// which are a few short outer indices, shortens its loop, and that goes outermost.
std::vector<Summed> summed_indices(const Contraction& contraction, const Value& vector_index) {
  const auto is_phase = [&](const Value& value) {
    return value != vector_index && std::ranges::count(contraction.outer_indices, value) > 0 &&
           extent_of(value).constant().value_or(5) <= 4;
  };
  std::vector<Summed> summed;
  for (const Value& index : contraction.reduction->body().parameters) {
    Size extent = extent_of(index);
    for (const Size& guard : contraction.guards) {
      const std::int64_t step = -guard.coefficient_of(index).value_or(0).constant().value_or(0);
      bool is_of_phases = step > 0;
      guard.for_each_value([&](const Value& value) { is_of_phases &= value == index || is_phase(value); });
      if (is_of_phases) extent = minimum(extent, floor_divide(guard.substitute(index, 0), step) + 1);
    }
    summed.push_back({index, extent});
  }
  std::ranges::stable_partition(summed,
                                [](const Summed& each) { return each.extent != extent_of(each.index); });
  return summed;
}

class Packer : public Rewriter {
 public:
  Packer(Builder& target, const loops::Machine& machine) : Rewriter(target), machine_(machine) {}

  Values rewrite(const Op& op) override {
    if (const auto packed = packed_.find(op.get()); packed != packed_.end()) {
      Values indices;
      for (const auto& [index, extent] : packed->second.summed)
        bind(index, indices.emplace_back(make_index((*this)(extent), index.name())));
      builder.open(indices);
      const Value is_term = builder.all_non_negative((*this)(packed->second.limits));
      builder.open_branch(is_term, true);
      Values factors;
      for (const auto& [tensor, index] : packed->second.operands)
        factors.push_back(builder.read(tensor, (*this)(index)));
      Region taken = builder.close({builder.apply(Primitive::multiply, factors)});
      const Values term =
          builder.if_else(is_term, std::move(taken), {.results = {constant(op->types[0].element, 0)}});
      return {builder.reduce(Reducer::sum, builder.close(term))};
    }
    if (op->kind == Kind::for_loop) {
      const Operation* const outer = std::exchange(loop_, op.get());
      Values results = clone(op);
      loop_ = outer;
      return results;
    }
    const bool is_nest = op->kind == Kind::map || op->kind == Kind::accumulate;
    if (is_nest && !op->has_check &&
        std::ranges::all_of(op->body().operations, [](const Op& inner) { return is_scalar_code(*inner); })) {
      for (const Contraction& contraction : contractions_in(*op)) {
        const bool is_repeated = repeats_of(contraction, 0) * repeats_of(contraction, 1) > 1;
        if (!is_repeated && contraction.guards.empty() && streams_rows(*op)) continue;
        if (!pack(contraction, false) && !contraction.guards.empty()) pack(contraction, true);
      }
    }
    return clone(op);
  }

 private:
  double repeats_of(const Contraction& contraction, std::size_t side) const {
    if (loop_ == nullptr) return 1;
    const Value& factor = contraction.product.op()->operands[side];
    const Values used =
        free_values({contraction.scope.parameters, slice_for(contraction.scope, {factor}), {factor}});
    const bool is_invariant =
        std::ranges::all_of(used, [&](const Value& value) { return loop_->uses(value); });
    return is_invariant ? estimate(extents_of(loop_->body())) : 1;
  }

  /// A guard that both operands could take goes to the smaller, unless the other's reads need it too.
  bool pack(const Contraction& contraction, bool guards_both) {
    const Values& factors = contraction.product.op()->operands;
    // Limits on the summed index stay in the sum, where they shorten its loop.
    const bool is_clipped = range_limits(*contraction.reduction) == contraction.guards &&
                            estimate(extents_of(contraction.reduction->body())) >= 16;
    const Sizes limits = is_clipped ? contraction.guards : Sizes{};
    const std::array bare{Operand(contraction.scope, factors[0], {}),
                          Operand(contraction.scope, factors[1], {})};
    const std::size_t smaller = bare[0].estimate_size() <= bare[1].estimate_size() ? 0 : 1;
    const auto as_operand = [&](std::size_t side) {
      if (is_clipped && bare[side].is_plain() && is_always_inside(*factors[side].op())) return bare[side];
      Sizes guards = contraction.guards;
      if (side != smaller && !guards_both && !is_clipped)
        std::erase_if(guards, [&](const Size& guard) { return bare[smaller].takes_guard(guard); });
      return Operand(contraction.scope, factors[side], guards);
    };
    const std::array operands{as_operand(0), as_operand(1)};
    const auto is_taken = [&](const Size& guard) {
      return operands[0].takes_guard(guard) || operands[1].takes_guard(guard);
    };
    const auto is_movable = [&](const Value& factor) {
      return std::ranges::all_of(slice_for(contraction.scope, {factor}), &Operation::is_pure);
    };
    if (!std::ranges::all_of(contraction.guards, is_taken) || !std::ranges::all_of(factors, is_movable))
      return false;
    const auto layout = LayoutChooser(contraction, operands,
                                      {repeats_of(contraction, 0), repeats_of(contraction, 1)}, machine_)
                            .choose();
    if (!layout || (!layout->copies_vector_operand && !layout->copies_row_operand)) return false;

    const std::vector<Summed> summed = summed_indices(contraction, layout->vector_index);
    std::array<Operand::Stored, 2> stored;
    for (std::size_t side = 0; side < 2; ++side) {
      const Operand& operand = operands[side];
      const bool is_vector = side == layout->vector_operand;
      const bool is_copied = is_vector ? layout->copies_vector_operand : layout->copies_row_operand;
      if (!is_copied) {
        const Operation& read = *operand.value().op();
        stored[side] = {(*this)(read.operands[0]), read.sizes};
        if (!contraction.guards.empty() && !is_always_inside(read)) return false;
        continue;
      }
      Values order = contraction.outer_indices;
      if (is_vector) std::erase(order, layout->vector_index);
      const std::size_t leading = order.size();
      for (const Summed& each : summed) order.push_back(each.index);
      if (is_vector) order.push_back(layout->vector_index);
      const auto copy = operand.store(
          builder, [&](const Value& value) { return (*this)(value); },
          {order, leading, is_vector ? layout->panel : 0, is_vector}, contraction.is_guarded);
      if (!copy) return false;
      stored[side] = *copy;
    }
    const auto varies_by_lane = [&](const Size& limit) {
      return layout->vector_index && limit.depends_on(layout->vector_index);
    };
    const bool are_limits_in_operands = std::ranges::all_of(limits, [&](const Size& limit) {
      return std::ranges::any_of(operands, [&](const Operand& operand) { return operand.has_guard(limit); });
    });
    const bool drops_limits = are_limits_in_operands && std::ranges::any_of(limits, varies_by_lane);
    packed_.emplace(contraction.reduction.get(), Packed{stored, drops_limits ? Sizes{} : limits, summed});
    return true;
  }

  static bool is_always_inside(const Operation& read) {
    for (std::size_t axis = 0; axis < read.sizes.size(); ++axis) {
      const Size& index = read.sizes[axis];
      if (!proves_non_negative(index) ||
          !proves_non_negative(read.operands[0].type().shape[axis] - 1 - index))
        return false;
    }
    return true;
  }

  const loops::Machine& machine_;
  const Operation* loop_ = nullptr;  // the innermost `for` around
  struct Packed {
    std::array<Operand::Stored, 2> operands;
    Sizes limits;
    std::vector<Summed> summed;
  };
  std::unordered_map<const Operation*, Packed> packed_;
};

}  // namespace

std::vector<Contraction> contractions_in(const Operation& nest) {
  const Values indices = indices_of(nest.body());
  std::vector<Contraction> contractions;
  find_contractions(nest.body(), {.scope = {indices}, .outer_indices = indices}, contractions);
  return contractions;
}

Function pack_contractions(const Function& function, const loops::Machine& machine) {
  Builder builder;
  return Packer(builder, machine).run(function);
}

}  // namespace tdl::schedule
