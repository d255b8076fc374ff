// Functions that are composed in f64 from those of math.cpp, with no branch, so that they run in vectors.
// They need FMA.
#pragma once
#include "backend/codegen/real.h"

namespace tdl::codegen {

/// Whether the C library's function of that name is one of them.
bool is_composed(llvm::StringRef name);

/// `y` is the second argument, if there is one. With `is_single` the result need only be fit to round to an
/// f32.
Real composed(llvm::StringRef name, Real x, Real y, bool is_single);

}  // namespace tdl::codegen
