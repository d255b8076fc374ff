#pragma once
#include <optional>
#include <string>
#include <vector>

#include "base/host.h"
#include "ir/function.h"

namespace tdl::driver {

/// Compares the gradient of `function`, elaborated with every f32 read as f64, with central differences and
/// with forward mode, on the interpreter. Returns a line for each leaf that agrees; throws an Error that
/// shows the parameter, the index and both values if one does not.
///
/// `arguments` has an entry for each parameter of the function's body, size variables first, and the caller
/// fills in those that the user's values decide. A missing size gets a small value of its own, a missing
/// float leaf seeded random ones, and any other missing leaf is an Error.
std::string check_gradient(const ir::Function& function, const std::vector<std::optional<Tensor>>& arguments,
                           const Host& host);

}  // namespace tdl::driver
