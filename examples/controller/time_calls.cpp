// Times the Jacobian, and a function of the same signature that does no arithmetic.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "cartpole.h"

namespace {

/// The mean over a batch, in the fastest of many batches.
double nanoseconds(decltype(cartpole_linearise)* function) {
  constexpr int calls = 1000;
  const double state[] = {0.1, 0.2, 0.3, 0.4};
  double a[16];
  double b[4];
  double best = INFINITY;
  for (int batch = 0; batch < 3000; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      if (function(state, 1, 0.02, a, b) != 0) std::exit(EXIT_FAILURE);
    }
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    best = std::min(best, elapsed.count() / calls);
  }
  return best;
}

}  // namespace

int main() {
  std::printf("linearise: %.0f ns\nidle: %.0f ns\n", nanoseconds(cartpole_linearise),
              nanoseconds(cartpole_idle));
}
