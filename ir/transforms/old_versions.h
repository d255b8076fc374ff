#pragma once
#include "ir/function.h"

namespace tdl::ir {

/// In a loop, keeps an update in place although the tensor as it was is used afterwards:
///
///     var w = v; w[i] = a
///     if w[j] < v[j] { v = w }
///
/// The update waits for the uses that can go first. For the others it sets aside the elements that it
/// overwrites: a read looks there, and once the new version is finished with they are put back.
Function spare_old_versions(const Function& function);

}  // namespace tdl::ir
