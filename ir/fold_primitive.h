#pragma once
#include "ir/builder.h"

namespace tdl::ir {

/// A simpler value that equals the unfinished primitive `operation`, if there is one. Every rule holds for
/// NaN and infinity too.
std::optional<Value> fold_primitive(Builder& builder, const Operation& operation);

}  // namespace tdl::ir
