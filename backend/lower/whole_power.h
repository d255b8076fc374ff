#pragma once
#include "backend/loops/builder.h"

namespace tdl::schedule {

/// Whether a float is made from integers, as the exponent of `t ** j` and that of its derivative are.
bool is_whole(const ir::Value& value);

/// The power of a float with such an exponent, by repeated squaring.
loops::Id whole_power(loops::Builder& code, loops::Id base, loops::Id exponent);

}  // namespace tdl::schedule
