#pragma once
#include <atomic>
#include <cstdint>

namespace tdl::cli {

enum class Interrupts : std::uint8_t {
  first,  // a second Ctrl-C ends the process at once
  every,  // and each breaks off a read
};

/// From now on, Ctrl-C sets the flag that this returns instead of ending the process.
std::atomic<bool>& catch_interrupts(Interrupts which);

}  // namespace tdl::cli
