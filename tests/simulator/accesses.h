#pragma once
#include "tests/simulator/machine.h"

namespace tdl::simulator {

/// Checks a read by `thread` of the instruction's space for bounds, alignment and races.
const std::byte* bytes_to_read(Thread& thread, const Instruction* at, Word address, std::size_t bytes);

}  // namespace tdl::simulator
