#pragma once
#include "backend/loops/machine.h"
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

/// Gives each sum of products whose factors are reused the operands that a register tile needs: two plain
/// reads, one of them contiguous along an axis of the result. An operand that is computed, guarded or badly
/// strided becomes a map of its own, a window's at its padded size and the vector operand's in panels.
ir::Function pack_contractions(const ir::Function& function, const loops::Machine& machine);

}  // namespace tdl::schedule
