#pragma once
#include <atomic>

#include "base/effect.h"

namespace tdl {

/// What a running program needs from whoever runs it.
struct Host {
  EffectHandler perform;
  /// If set, loops poll it, and throw Interrupted once it is true.
  const std::atomic<bool>* interrupt = nullptr;
};

struct Interrupted {};

}  // namespace tdl
