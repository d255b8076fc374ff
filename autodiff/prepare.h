#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

/// The same region, in the forms whose derivatives are exact and as cheap as it is:
/// - every `while` counts its trips, in its last carried value;
/// - a product is a loop of multiplications, which is exact with zeros to any order;
/// - a maximum or minimum of costly terms has the derivative of its winners (autodiff/winners.h);
/// - any other of sums reduces stored values, so that they can be compared with it again;
/// - a few additions to a large carried tensor are updates, which can be undone;
/// - a reshape that is repeated is read through, so that its cotangent is not a whole tensor on each trip.
ir::Region prepare(ir::Builder& builder, const ir::Region& region, std::size_t result_count);

}  // namespace tdl::autodiff
