#pragma once
#include "base/effect.h"

namespace tdl::runtime {

/// Performs the effects of `dist`. The rest go to `output`, if there is one and this process is rank 0.
EffectHandler with_dist(EffectHandler output);

/// Where this process stands. It is alone until a program that imports `dist` runs under `mpirun`.
struct Job {
  int rank = 0;
  int size = 1;
};
Job job();

}  // namespace tdl::runtime
