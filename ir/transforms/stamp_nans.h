#pragma once
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

namespace tdl::ir {

/// A place where a NaN can start.
struct NanSite {
  enum class Kind : std::uint8_t { primitive, reduction, accumulation, input };
  struct Counter {
    std::string name;
    Location loop;
    bool is_sequential = false;
  };

  Kind kind = Kind::primitive;
  Op op;                          // for an input, its parameter or data
  std::vector<Counter> counters;  // of the loops around it, outermost first. They are logged first
  std::size_t operand_count = 0;  // which are logged next
};

struct Stamped {
  Function function;  // with one more parameter: the log's address, as an i64
  std::vector<NanSite> sites;
};

/// The most counters that a site has. The innermost are left out.
constexpr std::size_t most_nan_counters = 10;

/// Has each NaN carry its origin. Whatever can make one is followed by a `stamp`, and the processor hands
/// the payload on to each NaN that follows from it. So one that is discarded leaves no mark on a result.
///
/// `function` holds no derivative. Of its parameters only those whose `arguments` hold NaN are stamped.
Stamped stamp_nans(const Function& function, const std::vector<Tensor>& arguments);

/// The position of the first NaN.
std::optional<std::int64_t> first_nan(const Tensor& tensor);

}  // namespace tdl::ir
