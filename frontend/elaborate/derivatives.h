// The IR's derivative operations, on whole values. Only float leaves are differentiated; the others get
// zeros.
#pragma once
#include "frontend/elaborate/context.h"

namespace tdl::frontend {

Value vjp(Context& context, const Value& function, const Value& x, const Value& cotangent);
/// With `of_reaches`, it pushes forward only what depends on what; see autodiff/dependence.h.
Value jvp(Context& context, const Value& function, const Value& x, const Value& tangent, bool of_reaches);
/// `(y, gradient)`. If `y` may be a tuple, its first element is the scalar that is differentiated.
Value value_and_grad(Context& context, const Value& function, const Value& x, bool may_be_tuple);
/// `function(x)`, which is linear and gives the type of `x`. Derivatives of any order run it or `transpose`.
Value linear(Context& context, const Value& function, const Value& transpose, const Value& x);
Value checkpoint(Context& context, const std::function<Value()>& body);

/// The call of a function that has its own rules. Its parameters are in the frame from `first` on.
Value call_with_rules(Context& context, const syntax::Function& function, std::size_t first,
                      const std::function<Value()>& body);

}  // namespace tdl::frontend
