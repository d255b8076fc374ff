#pragma once
#include <optional>

#include "ir/operation.h"

namespace tdl::ir {

/// The trips of a nest that add to `tensor[position]`, regrouped by the element that they add to.
///
/// New `box` indices tell the elements apart, and `summed` ones the trips that meet at one element.
struct IndexSolution {
  /// How an axis of the tensor follows from the box.
  struct Axis {
    enum class Kind : std::uint8_t {
      scaled,      // step * box[first] + offset
      split,       // step * box[first] + box[first + 1] + offset, the second below `step`
      determined,  // by the other axes, as the position says
    };
    Kind kind = Kind::determined;
    std::size_t first = 0;
    std::int64_t step = 1;
    Size offset;
  };
  Values box;
  Values summed;
  std::vector<Axis> axes;
  Sizes old_indices;  // each in terms of the new ones
  Sizes conditions;   // all `>= 0` for the new trips that are old ones
};

/// `depends(size, index)` says whether a size depends on an index, through data too, and `is_data(size)`
/// whether it uses a value computed in the nest. Solves permutations, broadcasts, offsets, strides and
/// windows.
std::optional<IndexSolution> solve_indices(const Values& indices, const Sizes& position, const Sizes& shape,
                                           const std::function<bool(const Size&, const Value&)>& depends,
                                           const std::function<bool(const Size&)>& is_data);

}  // namespace tdl::ir
