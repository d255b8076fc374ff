#pragma once
#include <unordered_set>

#include "backend/cuda/kernels/nest.h"

namespace tdl::cuda {

using OpSet = std::unordered_set<const ir::Operation*>;

/// Sorts the work on a row into phases. Each sweeps the columns, and ends by combining its sums.
class RowPhases {
 public:
  explicit RowPhases(const Nest& nest);

  /// How many sweeps have to end before the value can be computed.
  int of(const Value& value);
  int last() const { return last_; }
  /// The reads along the columns that wait for nothing.
  const OpSet& inputs() const { return inputs_; }
  std::vector<const Nest::Sum*> sums_in(int phase);
  /// The sweep that stores a value for each column. Unless the row is in registers that is the last, as a
  /// result may overwrite what the others read.
  int storing(const Value& value, bool is_in_registers);
  /// What the phase's sweep computes for each column.
  Values values_in(int phase, bool is_in_registers);

 private:
  const Nest& nest_;
  std::unordered_map<Value, int> phases_;
  int last_ = 0;
  OpSet inputs_;
};

}  // namespace tdl::cuda
