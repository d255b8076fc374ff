// NumPy indexing, for reading and for assignment.
#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// An evaluated subscript. An index or bound counts from the end when it was written with a leading minus.
struct Subscript {
  enum class Kind : std::uint8_t { index, slice, ellipsis };
  struct Bound {
    Value value;  // none if it is absent; as an index, none is a new axis
    bool is_from_end = false;
  };
  Kind kind = Kind::index;
  Bound start, stop, step;  // an index is `start`
};

/// Some positions along the leading axes of a tensor, already checked but for those in `gather`.
struct Selection {
  /// The one index that is a tensor.
  struct Gather {
    ir::Value positions;
    bool is_from_end = false;
    ir::Size size;
    std::size_t source_axis = 0;
    std::size_t first_axis = 0;  // in the result
  };

  std::vector<ir::Slice> source;
  std::vector<std::size_t> result_axes;  // for each source axis that has a step
  std::optional<Gather> gather;
  ir::Sizes shape;  // what the leading axes become

  /// The index into the tensor of an element of the result.
  ir::Sizes locate(ir::Builder& builder, const ir::Sizes& index) const;
  ir::Sizes result_shape(const ir::Value& tensor) const;
};

std::vector<Subscript> evaluate_subscripts(Context& context, const syntax::Nodes& subscripts);
/// Extends `selection`, which so far has only single positions, along the further axes of `base`, a tensor
/// or an array.
void select(Context& context, const Value& base, const std::vector<Subscript>& subscripts,
            Selection& selection);
/// The element of a tuple, or the field of a record, that the subscripts name.
std::size_t child_position(Context& context, const Value& base, const std::vector<Subscript>& subscripts);

Value read_selection(Context& context, const Value& base, const Selection& selection);
/// `tensor` with the selection replaced by `elements`, which have its type and broadcast to the selection.
ir::Value write_selection(Context& context, const ir::Value& tensor, const Selection& selection,
                          const ir::Value& elements);

Value evaluate_index(Context& context, const syntax::Index& index);

}  // namespace tdl::frontend
