#include "backend/optimise/masks.h"

#include <algorithm>
#include <cmath>

#include "ir/prover.h"
#include "ir/queries.h"

namespace tdl::schedule {
namespace {

using namespace ir;
using Known = std::optional<Scalar>;

/// Spells every link's row and columns with the same two indices.
class Renaming {
 public:
  Renaming(const Phase& phase, const Value& row, const Value& column) {
    for (const Link& link : phase.links) {
      names_[link.row] = row;
      for (const Value& own : link.columns) names_[own] = column;
    }
  }

  /// What a comparison says if it `holds`.
  std::optional<Size> limit_of(const Op& comparison, bool holds) const {
    Sizes facts;
    if (comparison->kind != Kind::primitive || !is_comparison(comparison->primitive()) ||
        !collect_facts(Value(comparison), holds, facts) || facts.size() != 1 || !is_free_of_data(facts[0]))
      return std::nullopt;
    return facts[0].substitute(
        [&](const Value& value) { return Size(names_.contains(value) ? names_.at(value) : value); });
  }

 private:
  std::unordered_map<Value, Value> names_;
};

bool is(const Known& known, double number) { return known && known->as_float() == number; }

/// Finds the values that are the same wherever one limit fails.
class Outside {
 public:
  Outside(const Phase& phase, const Renaming& renaming, Size limit)
      : phase_(phase), renaming_(renaming), limit_(std::move(limit)) {}

  bool adds_nothing(const Link& link) {
    bool nothing = true;
    walk({.operations = {link.op}}, [&](const Op& op) {
      const bool runs_over_columns =
          op->kind != Kind::if_else && !op->regions.empty() &&
          std::ranges::find_first_of(op->body().parameters, link.columns) != op->body().parameters.end();
      if (!runs_over_columns) return;
      const Op& reduction = op->kind == Kind::map ? link.reduction : op;
      nothing = nothing && reduction->kind == Kind::reduce && is_identity(*reduction);
    });
    return nothing;
  }

 private:
  bool is_identity(const Operation& reduction) {
    return is(of(reduction.body().results[0]),
              identity(reduction.reducer(), reduction.types[0].element).as_float());
  }

  Known of(const Value& value) {
    if (value.constant()) return value.constant();
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    const Known found = find(value);
    return known_[value] = found;
  }

  Known choose(const Value& condition, const Value& if_true, const Value& if_false) {
    if (const Known holds = of(condition)) return of(holds->as_bool() ? if_true : if_false);
    return of(if_true) == of(if_false) ? of(if_true) : std::nullopt;
  }

  Known find(const Value& value) {
    const Operation& op = *value.op();
    switch (op.kind) {
      case Kind::read: {
        const Value& tensor = op.operands[0];
        const auto source = std::ranges::find(phase_.links, tensor.op(), &Link::op);
        if (source == phase_.links.end() || source->role != Link::Role::large) return std::nullopt;
        return of(source->op->body().results[tensor.position()]);
      }
      case Kind::if_else:
        return choose(op.operands[0], op.regions[0].results[value.position()],
                      op.regions[1].results[value.position()]);
      case Kind::reduce:
        return is_identity(op) ? Known(identity(op.reducer(), value.element())) : std::nullopt;
      case Kind::primitive: return of_primitive(value.op());
      default: return std::nullopt;
    }
  }

  Known of_primitive(const Op& op) {
    using enum Primitive;
    const Values& operands = op->operands;
    if (op->primitive() == select) return choose(operands[0], operands[1], operands[2]);
    for (const bool holds : {true, false}) {
      const auto own = renaming_.limit_of(op, holds);
      if (own && (limit_ - *own).constant().value_or(-1) >= 0) return Scalar::from_bool(!holds);
    }
    const Known a = of(operands.front());
    const Known b = of(operands.back());
    if (a && b)
      return evaluate(op->primitive(), std::span<const Scalar>(std::array{*a, *b}).first(operands.size()),
                      op->types[0].element);
    const Known either = a ? a : b;
    const bool is_bool = op->types[0].element == ElementType::boolean;
    switch (op->primitive()) {
      case bit_and:
      case multiply:
      case chain: return is(either, 0) ? either : std::nullopt;
      case bit_or: return is_bool && is(either, 1) ? either : std::nullopt;
      case divide: return is(a, 0) ? a : std::nullopt;
      case add: return is(either, -INFINITY) ? either : std::nullopt;
      case subtract: return is(a, -INFINITY) ? a : std::nullopt;
      default: return std::nullopt;
    }
  }

  const Phase& phase_;
  const Renaming& renaming_;
  Size limit_;
  std::unordered_map<Value, Known> known_;
};

}  // namespace

Sizes find_masks(const Phase& phase, const Value& row, const Value& column) {
  const Renaming renaming(phase, row, column);
  const auto is_line = [&](const Size& limit) {
    const std::int64_t step = constant_step(limit, column);
    const Size rest = limit - Size(column) * step - Size(row) * constant_step(limit, row);
    return std::abs(step) == 1 && all_values(rest, is_size_variable);
  };
  Sizes limits;
  for (const Link& link : phase.links) {
    walk(link.op->body(), [&](const Op& op) {
      for (const bool holds : {true, false}) {
        const auto limit = renaming.limit_of(op, holds);
        if (limit && is_line(*limit) && std::ranges::count(limits, *limit) == 0) limits.push_back(*limit);
      }
    });
  }
  std::erase_if(limits, [&](const Size& limit) {
    Outside outside(phase, renaming, limit);
    return std::ranges::any_of(phase.links, [&](const Link& link) {
      return link.role != Link::Role::large && !outside.adds_nothing(link);
    });
  });
  return limits;
}

}  // namespace tdl::schedule
