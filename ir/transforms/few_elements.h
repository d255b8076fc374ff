#pragma once
#include "ir/builder.h"
#include "ir/function.h"

namespace tdl::ir {

/// Never builds a large tensor for the sake of a few of its elements, which in a loop would cost a factor of
/// its size. It computes those that are read, as in `pad(v, 1)[i]` and `(if c { x } else { y })[i]`. Of zeros
/// with a few updates, such as a `pullback` gives, it adds only the updates to a total.
Function keep_to_few_elements(const Function& function);

/// Whether `part` has so many fewer elements than `whole` that it is worth treating apart.
bool is_small_part(const Sizes& part, const Sizes& whole);

/// The element at `index` of a tensor whose slice `where` holds `elements`, and the rest what `outside`
/// builds.
Value read_under(Builder& builder, const std::vector<Slice>& where, const Value& elements, const Sizes& index,
                 const std::function<Value()>& outside);

/// The position in the whole tensor of the slice's element at `offsets`.
Sizes position_in(const std::vector<Slice>& where, const Sizes& offsets);

}  // namespace tdl::ir
