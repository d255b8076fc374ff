#include "ir/transforms/gather.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/transforms/shared_terms.h"
#include "ir/transforms/sites.h"

namespace tdl::ir {
namespace {

using Axis = IndexSolution::Axis;

class Gatherer : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind == Kind::add_to && gathered_.contains(op.get())) return {};
    if (op->kind != Kind::accumulate || op->has_check || op->has_effect) return keep(op);
    const Region& body = op->body();
    std::vector<Site> sites = sites_in(*op);
    double repeated_work = 0;
    std::erase_if(sites, [&](Site& site) {
      const auto work =
          gathered_.contains(&site.addition()) || site.indices.empty() ? std::nullopt : term_work(site);
      if (!work || !solve(*op, site)) return true;
      repeated_work += *work;
      return false;
    });
    // Sums are better made as their terms come.
    const bool only_shifts =
        sites.size() > 1 && gathered_.empty() &&
        std::ranges::all_of(sites, [](const Site& site) { return site.solution.summed.empty(); });
    if (const auto parted = only_shifts ? with_terms_stored(*this, op) : std::nullopt) {
      Gatherer inner(builder);
      inner.is_repeated_ = is_repeated_;
      return inner.inline_region(*parted, {});
    }
    // Many terms of one long computation are better added where they are.
    // In a loop around, scalar totals are just registers, and nothing is gained by parting them.
    const bool adds_in_registers =
        is_repeated_ && !op->operands.empty() && std::ranges::all_of(op->operands, &Value::is_scalar);
    if (repeated_work > (adds_in_registers ? 16 + estimate_work(body) : 64 + 3 * estimate_work(body)))
      return keep(op);
    if (repeats_slow_work(sites)) return keep(op);

    Operation rest{.kind = Kind::accumulate, .operands = (*this)(op->operands)};
    const auto accumulators = std::span(body.parameters).last(op->operands.size());
    std::vector<const Site*> additions;
    for (const Site& site : sites) {
      const auto own = std::ranges::find(accumulators, site.addition().operands[0]);
      Value* total = own == accumulators.end() ? nullptr : &rest.operands[own - accumulators.begin()];
      if (total != nullptr && !site.is_checked && covers_enough(site, *total)) {
        *total = with_site_added(site, *total);
      } else if (!site.solution.summed.empty() && is_affine(site, *op) &&
                 !(is_repeated_ && has_loose_box(site)) &&
                 (total != nullptr || op->uses(site.addition().operands[0]))) {
        additions.push_back(&site);
      } else {
        continue;
      }
      gathered_.insert(&site.addition());
    }

    const bool was_repeated = std::exchange(is_repeated_, is_repeated_ || !indices_of(body).empty());
    rest.regions.push_back(clone_region(body));
    is_repeated_ = was_repeated;
    // This nest is visited again for each outer site whose term needs it.
    for (const Site& site : sites) gathered_.erase(&site.addition());
    const Values totals = contains(rest.body(), Kind::add_to) ? builder.emit(std::move(rest)) : rest.operands;
    if (additions.empty()) return totals;
    builder.open(renew({accumulators.begin(), accumulators.end()}));
    for (const Site* site : additions) add_densely(*site);
    return builder.accumulate(totals, builder.close());
  }

 private:
  Values keep(const Op& op) {
    const bool repeats =
        op->kind == Kind::while_loop || (!op->regions.empty() && !indices_of(op->regions[0]).empty());
    const bool was_repeated = std::exchange(is_repeated_, is_repeated_ || repeats);
    Values results = clone(op);
    is_repeated_ = was_repeated;
    return results;
  }

  static bool is_affine(const Site& site, const Operation& nest) {
    return is_known_outside(site.position, nest, site.indices);
  }

  /// A map costs the whole tensor, which is free only if the site, or filling the tensor, costs as much.
  bool covers_enough(const Site& site, const Value& total) const {
    if (is_fill(*total.op()) || total.is_scalar()) return true;
    const Sizes& shape = site.addition().operands[0].type().shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (site.solution.axes[axis].kind == Axis::Kind::determined && !shape[axis].constant()) return false;
      if (is_repeated_ && !spans(site, axis)) return false;
    }
    if (is_repeated_ && has_loose_box(site)) return false;
    return 8 * estimate(extents_of({site.solution.box})) >= estimate(shape);
  }

  Value choose(const Value& condition, bool holds, const std::function<Value()>& chosen,
               const Value& otherwise) {
    if (const auto known = condition.constant()) return known->as_bool() == holds ? chosen() : otherwise;
    builder.open_branch(condition, holds);
    Region taken = builder.close({chosen()});
    Region other{.results = {otherwise}};
    return (holds ? builder.if_else(condition, std::move(taken), std::move(other))
                  : builder.if_else(condition, std::move(other), std::move(taken)))[0];
  }

  /// `wanted` as the old trip that the new indices name computes it, or `otherwise` if there is no such trip.
  Value recompute(const Site& site, const Value& wanted, const Value& otherwise) {
    const std::vector<std::vector<Op>> slices = site.slices(wanted);
    const std::function<Value(std::size_t)> from = [&](std::size_t level) {
      if (level == site.path.size()) return (*this)(wanted);
      for (const Op& op : slices[level]) visit(op);
      const Operation& next = *site.path[level].next;
      if (next.kind != Kind::if_else) return from(level + 1);
      return choose((*this)(next.operands[0]), site.is_true_branch(level), [&] { return from(level + 1); },
                    otherwise);
    };
    for (std::size_t k = 0; k < site.indices.size(); ++k)
      bind(site.indices[k], (*this)(site.solution.old_indices[k]).value());
    return choose(
        builder.all_non_negative((*this)(site.solution.conditions)), true, [&] { return from(0); },
        otherwise);
  }

  /// What the site adds to the element that the box indices are bound to.
  Value sum_of_terms(const Site& site) {
    const Value& term = site.addition().operands[1];
    builder.open(renew(site.solution.summed));
    const Value value = recompute(site, term, constant(term.element(), 0));
    return builder.reduce(Reducer::sum, builder.close({value}));
  }

  Value with_site_added(const Site& site, const Value& total) {
    const IndexSolution& solution = site.solution;
    const Sizes& shape = total.type().shape;
    builder.open(renew(solution.box));
    const Value sums = builder.map(builder.close({sum_of_terms(site)}))[0];

    // A split axis that divides evenly is mapped as two, which keeps every index affine.
    Values indices;
    Sizes element;
    Sizes in_box(solution.box.size());
    Sizes conditions;
    for (std::size_t k = 0; k < shape.size(); ++k) {
      const Axis& axis = solution.axes[k];
      const std::string name = axis.kind == Axis::Kind::scaled ? solution.box[axis.first].name() : "";
      if (axis.kind == Axis::Kind::split && modulo(shape[k], axis.step) == 0) {
        indices.push_back(make_index(floor_divide(shape[k], axis.step)));
        element.push_back(Size(indices.back()) * axis.step);
        element.back() = element.back() + Size(indices.emplace_back(make_index(axis.step)));
      } else {
        element.emplace_back(indices.emplace_back(make_index(shape[k], name)));
      }
      if (axis.kind == Axis::Kind::determined) continue;
      const Size distance = (element[k] - (*this)(axis.offset)) * (axis.step < 0 ? -1 : 1);
      const Size position = in_box[axis.first] = floor_divide(distance, std::abs(axis.step));
      const Size remainder = distance - position * std::abs(axis.step);
      const Sizes& box = sums.type().shape;
      if (axis.kind == Axis::Kind::split) in_box[axis.first + 1] = remainder;
      const Size largest_remainder = axis.kind == Axis::Kind::split ? box[axis.first + 1] - 1 : 0;
      conditions.insert(conditions.end(),
                        {position, box[axis.first] - 1 - position, largest_remainder - remainder});
    }
    const Value zero = constant(total.element(), 0);
    builder.open(indices);
    const Value added = choose(
        builder.all_non_negative(conditions), true,
        [&] {
          for (std::size_t k = 0; k < in_box.size(); ++k) bind(solution.box[k], in_box[k].value());
          Value matches = boolean(true);
          for (std::size_t k = 0; k < shape.size(); ++k) {
            if (solution.axes[k].kind != Axis::Kind::determined) continue;
            matches = builder.apply(
                Primitive::bit_and,
                {matches,
                 builder.apply(Primitive::equal, {element[k].value(), determined_position(site, k)})});
          }
          return builder.apply(Primitive::select, {matches, builder.read(sums, in_box), zero});
        },
        zero);
    const Value sum = builder.apply(Primitive::add, {builder.read(total, element), added});
    const Value result = builder.map(builder.close({sum}))[0];
    return builder.reshape(result, shape);
  }

  /// The site's position on an axis that depends only on box indices. It may be out of range where the site
  /// is never reached, and then matches no element.
  Value determined_position(const Site& site, std::size_t axis) {
    Site unconditional = site;
    unconditional.solution.conditions.clear();
    const Size& position = site.addition().sizes[axis];
    const bool is_data = any_value(position, [&](const Value& value) {
      return std::ranges::any_of(site.path, [&](const Site::Level& level) {
        return std::ranges::count(level.region->operations, value.op()) > 0;
      });
    });
    if (!is_data) unconditional.path.clear();
    return recompute(unconditional, position.value(), Size(-1).value());
  }

  /// Adds to each element of the box once.
  void add_densely(const Site& site) {
    const IndexSolution& solution = site.solution;
    const Value accumulator = (*this)(site.addition().operands[0]);
    const Values box = renew(solution.box);
    builder.open(box);
    const Value sum = sum_of_terms(site);
    Sizes element;
    Sizes conditions;
    for (const Axis& axis : solution.axes) {
      const std::size_t k = element.size();
      element.push_back(axis.kind == Axis::Kind::determined
                            ? Size(determined_position(site, k))
                            : Size(box[axis.first]) * axis.step + (*this)(axis.offset) +
                                  (axis.kind == Axis::Kind::split ? Size(box[axis.first + 1]) : 0));
      if (site.position[k] == site.addition().sizes[k])
        conditions.insert(conditions.end(), {element[k], accumulator.type().shape[k] - 1 - element[k]});
    }
    for (const Value& index : site.is_checked ? solution.summed : Values{})
      conditions.push_back((*this)(extent_of(index))-1);
    const Value is_inside = builder.all_non_negative(conditions);
    builder.open_branch(is_inside, true);
    for (std::size_t k = 0; k < element.size(); ++k) {
      const Size& old = site.addition().sizes[k];
      if (site.position[k] == old) continue;
      const Location outer = std::exchange(builder.location, old.variable()->op()->location);
      element[k] = builder.bound(element[k], accumulator.type().shape[k]);
      builder.location = outer;
    }
    builder.add_to(accumulator, element, sum);
    builder.if_else(is_inside, builder.close(), {});
    builder.accumulate({}, builder.close());
  }

  std::unordered_set<const Operation*> gathered_;
  bool is_repeated_ = false;  // in a loop, where a pass over a whole tensor would be paid for at every trip
};

}  // namespace

Function gather_from_scatter(const Function& function) {
  Builder builder;
  return Gatherer(builder).run(function);
}

}  // namespace tdl::ir
