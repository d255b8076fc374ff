#pragma once
#include "ir/operation.h"

namespace tdl::ir {

/// The parts of a `size_variable`, by name.
class SizeVariable {
 public:
  explicit SizeVariable(const Value& value) : parts_(value.op()->sizes) {}

  std::int64_t least() const { return parts_[0].offset(); }
  /// A guess, which weighs choices and never affects a result.
  std::int64_t typical() const { return parts_[1].offset(); }
  /// Only a function's form for small sizes has one.
  std::optional<std::int64_t> most() const { return parts_.size() > 2 ? parts_[2].constant() : std::nullopt; }

 private:
  const Sizes& parts_;
};

}  // namespace tdl::ir
