// Balances a pole on a cart. At each tick it linearises the dynamics about the present state, and applies the
// first force of the best linear-quadratic plan.
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "cartpole.h"

namespace {

constexpr std::size_t dimensions = 4;
constexpr double tick_seconds = 0.02;
constexpr int horizon = 150;
constexpr double force_cost = 0.1;  // beside 1 for the square of each component of the state

using Vector = std::array<double, dimensions>;
using Matrix = std::array<double, dimensions * dimensions>;

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "%s\n", cartpole_last_error());
  std::exit(EXIT_FAILURE);
}

/// The sum of `left[i] * middle[i, j] * right[j]`, where those vectors have their elements a stride apart.
double form(const double* left, std::size_t left_stride, const Matrix& middle, const double* right,
            std::size_t right_stride) {
  double sum = 0;
  for (std::size_t i = 0; i < dimensions; ++i) {
    for (std::size_t j = 0; j < dimensions; ++j)
      sum += left[i * left_stride] * middle[i * dimensions + j] * right[j * right_stride];
  }
  return sum;
}

/// The feedback gains for `next = a * state + b * force`, by Riccati's recursion.
Vector gains_for(const Matrix& a, const Vector& b) {
  Matrix cost{};
  Vector gains{};
  for (int step = 0; step < horizon; ++step) {
    const double curvature = force_cost + form(b.data(), 1, cost, b.data(), 1);
    for (std::size_t j = 0; j < dimensions; ++j)
      gains[j] = form(b.data(), 1, cost, &a[j], dimensions) / curvature;
    Matrix earlier{};
    for (std::size_t i = 0; i < dimensions; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        earlier[i * dimensions + j] = earlier[j * dimensions + i] =
            (i == j ? 1 : 0) + form(&a[i], dimensions, cost, &a[j], dimensions) -
            curvature * gains[i] * gains[j];
      }
    }
    cost = earlier;
  }
  return gains;
}

}  // namespace

int main() {
  constexpr int ticks = 500;
  Vector state{0, 0, 0.4, 0};
  double force = 0;
  std::puts("time  position   angle");
  for (int tick = 0; tick <= ticks; ++tick) {
    if (tick % 100 == 0) std::printf("%4.0f %9.3f %7.3f\n", tick * tick_seconds, state[0], state[2]);
    Matrix a;
    Vector b;
    check(cartpole_linearise(state.data(), force, tick_seconds, a.data(), b.data()));
    const Vector gains = gains_for(a, b);
    force = 0;
    for (std::size_t j = 0; j < dimensions; ++j) force -= gains[j] * state[j];
    check(cartpole_step(state.data(), force, tick_seconds, state.data()));
  }
  const bool is_balanced = std::abs(state[0]) < 0.01 && std::abs(state[2]) < 0.01;
  std::puts(is_balanced ? "The pole is balanced." : "The pole fell.");
  return is_balanced ? EXIT_SUCCESS : EXIT_FAILURE;
}
