#include "ir/linearity.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/queries.h"

namespace tdl::ir {
namespace {

/// How a value depends on the parameters. Zero is both fixed and linear.
enum class Dependence : std::uint8_t { zero, fixed, linear, affine, other };
using enum Dependence;

/// Of a sum of two values, or of a choice between them.
Dependence either(Dependence a, Dependence b) {
  if (a == zero || b == zero) return std::max(a, b);
  return a == b ? a : std::max({a, b, affine});
}

Dependence times(Dependence a, Dependence b) {
  if (a == other || b == other || (a >= linear && b >= linear)) return other;
  return a == zero || b == zero ? zero : std::max(a, b);
}

/// Whether a value that is defined outside the region plainly holds only zeros.
bool is_zeros(const Value& value) {
  const Operation& op = *value.op();
  if (op.kind == Kind::map) return is_zeros(op.body().results[value.position()]);
  if (op.kind == Kind::stack || op.kind == Kind::reshape) return std::ranges::all_of(op.operands, is_zeros);
  const auto* data = std::get_if<Tensor>(&op.attribute);
  if (data == nullptr) return is_constant(value, 0);
  for (std::int64_t k = 0; k < data->count(); ++k) {
    if (data->get(k).as_float() != 0) return false;
  }
  return true;
}

class Analysis {
 public:
  explicit Analysis(const Region& region) {
    for (const Value& parameter : region.parameters) raise(parameter, linear);
    // What a loop carries can only rise, so this ends.
    while (std::exchange(has_changed_, false)) visit(region);
  }

  Dependence of(const Value& value) const {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    if (value.op()->kind == Kind::size) return varies(value) ? other : fixed;
    return is_float(value.element()) && is_zeros(value) ? zero : fixed;
  }

  bool passes_marker = false;

 private:
  bool varies(const Value& value) const {
    bool found = false;
    for_each_value(value, [&](const Value& inner) { found = found || of(inner) >= linear; });
    return found;
  }

  bool varies(const Values& values) const {
    return std::ranges::any_of(values, [&](const Value& value) { return varies(value); });
  }

  bool varies(const Sizes& sizes) const {
    return std::ranges::any_of(sizes, [&](const Size& size) { return varies(size.value()); });
  }

  void raise(const Value& value, Dependence dependence) {
    const auto [entry, is_new] = known_.try_emplace(value, dependence);
    const Dependence raised = either(entry->second, dependence);
    has_changed_ = has_changed_ || is_new || raised != entry->second;
    entry->second = raised;
  }

  void flow(std::span<const Value> from, std::span<const Value> to) {
    for (std::size_t k = 0; k < to.size(); ++k) raise(to[k], of(from[k]));
  }

  Dependence of_primitive(const Operation& op) const {
    const Dependence a = of(op.operands.front());
    const Dependence b = of(op.operands.back());
    if (is_float(op.types[0].element)) {
      switch (op.primitive()) {
        case Primitive::add:
        case Primitive::subtract: return either(a, b);
        case Primitive::negate:
        case Primitive::cast: return a;
        case Primitive::multiply:
        case Primitive::chain: return times(a, b);
        case Primitive::divide: return b >= linear ? other : a;
        case Primitive::select: return a >= linear ? other : either(of(op.operands[1]), b);
        default: break;
      }
    }
    return varies(op.operands) ? other : fixed;
  }

  /// Whether the parameters decide what the operation does: its indices, its trips or its branch.
  bool is_steered(const Operation& op) const {
    if (op.kind == Kind::if_else) return varies(op.operands[0]);
    if (op.kind == Kind::while_loop) return varies(op.regions[0].results);
    return varies(op.sizes) || (!op.regions.empty() && varies(extents_of(op.regions[0])));
  }

  void visit(const Region& region) {
    for (const Op& op : region.operations) {
      follow(*op, results_of(op));
      if (!is_steered(*op)) continue;
      for (const Value& result : results_of(op)) raise(result, other);
      for (const Value& used : op->free_values) {
        if (used.type().is_accumulator) raise(used, other);
      }
    }
  }

  void follow(const Operation& op, const Values& results) {
    switch (op.kind) {
      case Kind::primitive: return raise(results[0], of_primitive(op));
      case Kind::data: return;
      case Kind::bound: return raise(results[0], fixed);
      case Kind::add_to: return raise(op.operands[0], of(op.operands[1]));
      case Kind::effect:
        if (is_effect(op, Effect::Kind::all_reduce)) flow(op.operands, results);
        return;
      case Kind::reduce: {
        visit(op.body());
        const Dependence term = of(op.body().results[0]);
        return raise(results[0], op.reducer() == Reducer::sum ? term : term >= linear ? other : fixed);
      }
      case Kind::accumulate:
      case Kind::for_loop:
      case Kind::while_loop: return follow_carried(op, results);
      case Kind::map:
      case Kind::if_else:
      case Kind::checkpoint:
        for (const Region& region : op.regions) {
          visit(region);
          flow(region.results, results);
        }
        return;
      case Kind::custom:
      case Kind::rule:
      case Kind::linear_rule:
        passes_marker = passes_marker || varies(op.free_values);
        flow(op.operands, op.regions[0].parameters);
        visit(op.regions[0]);
        return flow(op.regions[0].results, results);
      case Kind::vjp:
      case Kind::jvp: return follow_derivative(op, results);
      case Kind::stop_gradient: passes_marker = passes_marker || varies(op.operands); [[fallthrough]];
      case Kind::read:
      case Kind::stack:
      case Kind::reshape:
      case Kind::copy:
      case Kind::update:
      case Kind::barrier:
        for (const Value& operand : op.operands) raise(results[0], of(operand));
        return;
      default:
        for (const Value& result : results) raise(result, varies(op.free_values) ? other : fixed);
    }
  }

  /// A derivative is linear in its seeds, as far as the rules inside it are.
  void follow_derivative(const Operation& op, const Values& results) {
    const auto first_seed = op.operands.begin() + std::ssize(op.body().parameters);
    const bool moves_point = varies(joined({op.operands.begin(), first_seed}, free_values(op.body())));
    passes_marker = true;
    for (std::size_t k = 0; k < results.size(); ++k)
      raise(results[k], moves_point ? other : k < op.body().results.size() ? fixed : affine);
  }

  void follow_carried(const Operation& op, const Values& results) {
    const auto carried = std::span(op.body().parameters).last(results.size());
    flow(op.operands, carried);
    visit(op.body());
    if (is_loop(op)) flow(op.body().results, carried);
    if (op.kind == Kind::while_loop) {
      flow(carried, op.regions[0].parameters);
      visit(op.regions[0]);
    }
    flow(carried, results);
  }

  std::unordered_map<Value, Dependence> known_;
  bool has_changed_ = true;
};

}  // namespace

Linearity linearity_of(const Region& region) {
  const Analysis analysis(region);
  Dependence all = linear;
  for (const Value& result : region.results) all = either(all, analysis.of(result));
  if (all == other) return Linearity::unknown;
  return all == affine || analysis.passes_marker ? Linearity::affine : Linearity::linear;
}

}  // namespace tdl::ir
