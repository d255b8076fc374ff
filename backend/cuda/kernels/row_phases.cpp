#include "backend/cuda/kernels/row_phases.h"

#include <algorithm>

#include "ir/analysis.h"

namespace tdl::cuda {

RowPhases::RowPhases(const Nest& nest) : nest_(nest) {
  for (const Nest::Sum& sum : nest.sums) last_ = std::max(last_, of(sum.result));
  const ir::Dependents of_columns(nest.body, nest.columns);
  for (const Op& op : nest.body.operations) {
    const auto is_computed = [&](const Value& value) {
      return std::ranges::count(nest.body.operations, value.op()) > 0 || of(value) > 0;
    };
    if (op->kind == ir::Kind::read && of_columns.include(*op) &&
        std::ranges::none_of(op->free_values, is_computed))
      inputs_.insert(op.get());
  }
}

int RowPhases::of(const Value& whole) {
  int phase = 0;
  ir::for_each_value(whole, [&](const Value& value) {
    if (!phases_.contains(value)) {
      const auto sum = std::ranges::find(nest_.sums, value, &Nest::Sum::result);
      int own = sum == nest_.sums.end() ? 0 : of(sum->term) + 1;
      if (std::ranges::count(nest_.body.operations, value.op()) > 0) {
        for (const Value& operand : value.op()->free_values) own = std::max(own, of(operand));
      }
      phases_.emplace(value, own);
    }
    phase = std::max(phase, phases_.at(value));
  });
  return phase;
}

std::vector<const Nest::Sum*> RowPhases::sums_in(int phase) {
  std::vector<const Nest::Sum*> sums;
  for (const Nest::Sum& sum : nest_.sums) {
    if (of(sum.term) == phase) sums.push_back(&sum);
  }
  return sums;
}

int RowPhases::storing(const Value& value, bool is_in_registers) {
  if (is_in_registers) return of(value);
  int last_sweep = std::max(last_ - 1, 0);
  for (const Nest::Store& store : nest_.stores)
    last_sweep = std::max(last_sweep, store.is_per_row ? 0 : of(store.scalar));
  return last_sweep;
}

Values RowPhases::values_in(int phase, bool is_in_registers) {
  Values values;
  for (const Nest::Sum* sum : sums_in(phase)) values.push_back(sum->term);
  for (const Nest::Store& store : nest_.stores) {
    if (!store.is_per_row && storing(store.scalar, is_in_registers) == phase) values.push_back(store.scalar);
  }
  for (const Nest::Partial& partial : nest_.partials) {
    if (partial.is_per_column && storing(partial.value, is_in_registers) == phase)
      values.push_back(partial.value);
  }
  return values;
}

}  // namespace tdl::cuda
