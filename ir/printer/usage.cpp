#include "ir/printer/usage.h"

#include <algorithm>

namespace tdl::ir::printer {
namespace {

/// The value outside `choice` that `value` is, or is an updated version of.
std::optional<Value> outer_origin(const Operation& choice, const Value& value) {
  if (choice.uses(value)) return value;
  const Operation& op = *value.op();
  if (!consumed_operands(op).empty()) return outer_origin(choice, op.operands[value.position()]);
  if (op.kind != Kind::if_else) return std::nullopt;
  for (const Region& branch : op.regions) {
    if (auto origin = outer_origin(choice, branch.results[value.position()])) return origin;
  }
  return std::nullopt;
}

/// The values whose variables `op` assigns, if they are in variables and nothing later uses them.
Values overwritten_by(const Operation& op) {
  Values values;
  if (op.kind == Kind::if_else) {
    std::ranges::copy_if(updated_by(op), back_inserter(values), &Value::operator bool);
    return values;
  }
  const bool runs_once = op.kind == Kind::accumulate && indices_of(op.body()).empty();
  if (!runs_once && consumed_operands(op).empty()) return values;
  Values inside;
  for (const Region& region : op.regions) std::ranges::copy(free_values(region), back_inserter(inside));
  for (const Value& operand : consumed_operands(op)) {
    if (std::ranges::count(op.operands, operand) == 1 && std::ranges::count(inside, operand) == 0)
      values.push_back(operand);
  }
  if (runs_once) {
    const Usage usage(op.body(), true);
    std::ranges::copy_if(inside, back_inserter(values),
                         [&](const Value& value) { return usage.overwritten_at(value).has_value(); });
  }
  return values;
}

}  // namespace

bool has_unit_steps(const Operation& update) {
  return std::ranges::all_of(slices(update), [](const Slice& slice) { return slice.step.value_or(1) == 1; });
}

Values updated_by(const Operation& choice) {
  Values origins;
  for (std::size_t k = 0; k < choice.types.size(); ++k) {
    auto origin = outer_origin(choice, choice.regions[1].results[k]);
    if (!origin) origin = outer_origin(choice, choice.regions[0].results[k]);
    origins.push_back(origin && std::ranges::count(origins, *origin) == 0 ? *origin : Value());
  }
  return origins;
}

std::optional<std::size_t> Usage::overwritten_at(const Value& value) const {
  const auto found = uses_.find(value);
  return found != uses_.end() && found->second.is_overwritten ? std::optional(found->second.positions.back())
                                                              : std::nullopt;
}

void Usage::note(const Value& value, std::size_t position, Nesting nesting) {
  if (value.op()->kind == Kind::size) {
    const Nesting inner = std::min(nesting, Nesting::if_short);
    value.op()->sizes[0].for_each_value([&](const Value& each) { note(each, position, inner); });
  } else if (!value.is_floating()) {
    Uses& uses = uses_[value];
    // A plain element reads better spelt out each time than named.
    const bool may_repeat =
        value.op()->kind == Kind::read && value.name().empty() && uses.positions.size() < 3 &&
        std::ranges::all_of(value.op()->sizes, [](const Size& size) { return size.weight() <= 2; });
    uses.nesting = uses.positions.empty() ? nesting
                   : may_repeat           ? std::min(uses.nesting, nesting)
                                          : Nesting::never;
    uses.positions.push_back(position);
  }
}

void Usage::note(const Operation& op, std::size_t position) {
  const bool has_slices = op.kind == Kind::update && !op.operands[1].is_scalar();
  for (std::size_t k = 0; k < op.operands.size(); ++k) {
    Nesting nesting = k < consumed_operands(op).size() ? Nesting::always : Nesting::if_short;
    if (k == 1 && (op.kind == Kind::add_to || op.kind == Kind::update)) {
      nesting = has_slices && !has_unit_steps(op) ? Nesting::never : Nesting::always;
    }
    if (op.kind == Kind::effect && !op.operands[k].is_scalar()) nesting = Nesting::never;
    note(op.operands[k], position, nesting);
  }
  for (const Size& size : op.sizes)
    note(size.value(), position, has_slices ? Nesting::never : Nesting::if_short);
  // Shapes are spelt again wherever a tensor that has them is sliced or rebuilt.
  for (const Type& type : op.types) {
    for (const Size& size : type.shape) note(size.value(), position, Nesting::never);
  }
  for (const Size& size : has_slices ? op.operands[1].type().shape : Sizes{}) {
    note(size.value(), position, Nesting::never);
  }
  for (const Region& region : op.regions) {
    for (const Value& value : free_values(region)) note(value, position, Nesting::never);
  }
}

Usage::Usage(const Region& region, bool assigns_results)
    : nesting_(region.operations.size(), Nesting::never) {
  const std::vector<Op>& operations = region.operations;
  const std::size_t count = operations.size();
  for (std::size_t position = 0; position < count; ++position) note(*operations[position], position);
  for (const Value& result : region.results) {
    const Nesting in_tuple = result.is_scalar() ? Nesting::if_short : Nesting::never;
    note(result, count, assigns_results || region.results.size() == 1 ? Nesting::always : in_tuple);
  }

  for (std::size_t position = 0; position < count; ++position) {
    for (const Value& value : overwritten_by(*operations[position])) {
      if (!value.is_floating() && uses_.at(value).positions.back() == position)
        uses_.at(value).is_overwritten = true;
    }
  }

  // The statement that each operation would end up in. It may not pass one that overwrites what it reads.
  std::vector<std::size_t> statement(count + 1, count);
  for (std::size_t position = count; position-- > 0;) {
    const Op& op = operations[position];
    statement[position] = position;
    const auto found = op->types.size() == 1 ? uses_.find(Value(op)) : uses_.end();
    if (found == uses_.end() || found->second.nesting == Nesting::never || !op->is_pure()) continue;
    std::size_t destination = 0;
    for (const std::size_t user : found->second.positions)
      destination = std::max(destination, statement[user]);
    const bool is_overwritten = std::ranges::any_of(op->free_values, [&](const Value& value) {
      const std::size_t at = overwritten_at(value).value_or(count);
      return at > position && at < destination;
    });
    if (is_overwritten) continue;
    nesting_[position] = found->second.nesting;
    statement[position] = destination;
    for (const Value& value : op->free_values) {
      if (found->second.positions.size() > 1) uses_.at(value).nesting = Nesting::never;
    }
  }
}

}  // namespace tdl::ir::printer
