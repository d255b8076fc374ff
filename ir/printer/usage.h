#pragma once
#include <unordered_map>

#include "ir/operation.h"

namespace tdl::ir::printer {

/// How a region uses its values, which decides what is nested in an expression and which `var` can be reused.
class Usage {
 public:
  enum class Nesting : std::uint8_t {
    never,
    if_short,
    always,  // it is the whole of an assignment, or the value of a block
  };

  /// With `assigns_results`, the region's results go to variables.
  Usage(const Region& region, bool assigns_results);

  /// Whether the one result of the operation at `position` may be written where it is used.
  Nesting nesting(std::size_t position) const { return nesting_[position]; }
  bool is_used(const Value& value) const { return uses_.contains(value); }
  /// The position of the last use of `value`, if that can assign to the variable that holds it.
  std::optional<std::size_t> overwritten_at(const Value& value) const;

 private:
  struct Uses {
    std::vector<std::size_t> positions;
    Nesting nesting = Nesting::never;
    bool is_overwritten = false;
  };

  void note(const Value& value, std::size_t position, Nesting nesting);
  void note(const Operation& op, std::size_t position);

  std::unordered_map<Value, Uses> uses_;
  std::vector<Nesting> nesting_;
};

/// Whether the update can be written with slices of step 1.
bool has_unit_steps(const Operation& update);

/// For each result of an `if`, the outer value that it is an updated version of, or an empty one.
Values updated_by(const Operation& choice);

}  // namespace tdl::ir::printer
