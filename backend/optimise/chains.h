// Chains of tensors that dwarf what they are made from, such as attention's scores and weights.
#pragma once
#include <unordered_map>

#include "ir/operation.h"

namespace tdl::schedule {

/// A nest that can run on a tile of rows. Rows and columns are the last two axes of the chain's tensors.
struct Link {
  enum class Role : std::uint8_t {
    large,     // makes one of those tensors, which is never stored whole
    by_rows,   // makes a result for each row
    crossing,  // reduces over the rows
  };
  ir::Op op;
  Role role = Role::large;
  ir::Value row;       // the index that runs along them
  ir::Values columns;  // likewise
  ir::Op reduction;    // if it crosses: the nest itself, or the reduction in its body

  /// The axis of its results that `index` makes, or their rank if there is none.
  std::size_t axis_of(const ir::Value& index) const;
};

/// Links that run together, tile by tile, in order. A large one may be in several phases.
struct Phase {
  std::vector<Link> links;
};

using Stage = std::variant<ir::Op, Phase>;

/// The shapes of the region's maps that dwarf all that they read.
std::vector<ir::Sizes> large_shapes(const ir::Region& region);

/// The region's operations in an order in which no tensor of that shape need be stored; or nothing, if
/// something needs one whole.
std::optional<std::vector<Stage>> order_by_phases(const ir::Region& region, const ir::Sizes& shape);

}  // namespace tdl::schedule
