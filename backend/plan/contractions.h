#pragma once
#include "ir/function.h"

namespace tdl::schedule {

/// `sum(if guards { a * b } else { 0 })` in a nest.
struct Contraction {
  ir::Op reduction;
  ir::Region scope;  // the nest's indices, then the reduction's, and every operation before the product
  ir::Values outer_indices;
  ir::Sizes guards;
  bool is_guarded = false;
  ir::Value product;
};

/// Those of a nest of scalar code, directly in it or under an `if`.
std::vector<Contraction> contractions_in(const ir::Operation& nest);

}  // namespace tdl::schedule
