#pragma once
#include "backend/cuda/kernels/kernels.h"

namespace tdl::cuda {

/// The members of a cluster as one list of scalar operations over shared indices. What passes between them is
/// a value, so it stays in registers.
struct Nest {
  struct Store {
    Value scalar;
    Buffer buffer;
    Sizes index;
    bool is_per_row = false;

    void emit(Frame& frame) const {
      frame.write(buffer, frame.resolve(index), frame.scalar(scalar), frame.rows[0]);
    }
  };
  /// A reduction over the columns. Its result stands in the operations as a parameter.
  struct Sum {
    Value result;
    ir::Reducer reducer;
    Value term;
  };
  /// A member's reduction that a later kernel finishes. `value` is a row's part, or a term for one column.
  struct Partial {
    const Form* member;
    Value value;
    bool is_per_column;
  };

  Values rows;
  Values columns;
  ir::Region body;  // its results are what the members compute once for each row
  std::vector<Store> stores;
  std::vector<Sum> sums;
  std::vector<Partial> partials;
  Values uses;
  std::string note;

  bool may_fault() const;
};

/// With `is_split` each row is cut into parts, so every reduction is left partial. With `is_pointwise` a lone
/// member's reductions stay as they are, and its indices are the columns.
Nest fuse(Frame& frame, const Cluster& cluster, const Destinations& destinations, bool is_split,
          bool is_pointwise);

/// The nest that finishes `member` from `partials`, which has a leading axis of parts and then the member's
/// own. With `is_split` it only leaves fewer parts.
Nest finish_from_parts(Frame& frame, const Form& member, const Buffer& partials,
                       const Destinations& destinations, bool is_split = false);

}  // namespace tdl::cuda
