#pragma once
#include <cmath>
#include <vector>

#include "backend/loops/kernel.h"

namespace tdl::cuda {

/// What is known of an integer or a pointer wherever it is computed.
struct Facts {
  int alignment = 1;  // a power of two, up to 16, that divides it; for a pointer, in bytes
  double least = -INFINITY;
  double greatest = INFINITY;

  bool fits_32_bits() const { return least >= -0x1p31 && greatest < 0x1p31; }
};

/// One for each value of the host's code and of its launches.
std::vector<Facts> find_facts(const loops::Kernel& kernel);

/// Whether it is arithmetic on i64s that gives the same in 32 bits, which a GPU does in half the
/// instructions.
bool can_narrow(const loops::Instruction& instruction, const loops::Kernel& kernel,
                const std::vector<Facts>& facts);

}  // namespace tdl::cuda
