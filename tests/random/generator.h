#pragma once
#include <cstdint>

#include "tests/random/fragment.h"

namespace tdl::testing {

/// A well-typed program that `check` in checks.h accepts. A seed gives the same one on every machine.
Fragment generate(std::uint64_t seed);

}  // namespace tdl::testing
