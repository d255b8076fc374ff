#pragma once
#include "ir/operation.h"

namespace tdl::ir {

/// Whether a term is the product of its two operands. A `chain` is, wherever that product is not NaN, so a
/// back end may multiply first and think again only if the sum is NaN.
inline bool is_product(const Value& term) {
  return is_primitive(term, Primitive::multiply) || is_primitive(term, Primitive::chain);
}

/// Whether a product may be 0 although multiplying its operands gives NaN.
inline bool overrides_nan(const Operation& product) {
  return product.primitive() == Primitive::chain || !product.sizes.empty();
}

}  // namespace tdl::ir
