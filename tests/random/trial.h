#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/runnable.h"
#include "tests/support/support.h"

namespace tdl::testing {

using Tensors = std::vector<Tensor>;

/// The leaves of the result and then of all that was printed, or nothing if the program stopped with an
/// error.
using Outcome = std::optional<Tensors>;

struct Mismatch {
  std::string what;
  std::string detail;
};

/// Parameters that two functions have in the same place get the same values.
Tensors arguments_for(const ir::Function& function, const SizeValues& sizes, std::uint64_t seed);

/// The message of an error goes to `message`, if that is given.
Outcome outcome_of(const driver::Runnable& runnable, const Tensors& arguments,
                   std::string* message = nullptr);

/// A function and its arguments, with what the interpreter gives.
class Trial {
 public:
  Trial(const driver::Runnable& reference, Tensors arguments);

  const Outcome& expected() const { return expected_; }

  /// Throws a Mismatch about `what` unless `actual` is as expected. Returns false if it differs only as much
  /// as the program's own instability explains.
  bool confirm(const std::string& what, const Outcome& actual, const std::string& message = "") const;

 private:
  double instability(std::size_t leaf, double rounding) const;

  const driver::Runnable& reference_;
  Tensors arguments_;
  Outcome expected_;
};

}  // namespace tdl::testing
