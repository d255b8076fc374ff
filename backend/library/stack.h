#pragma once
#include <cstddef>
#include <cstdint>

#include "backend/library/exports.h"

namespace tdl::library {

/// What the header and the manual promise that a call on a CPU needs of its caller's stack, at most.
constexpr int promised_stack_kilobytes = 32;

/// The size of the spare stack on which export `number` must run to keep that promise, or 0 if it needs none.
std::int64_t spare_stack_bytes(const Exports& exports, std::size_t number);

}  // namespace tdl::library
