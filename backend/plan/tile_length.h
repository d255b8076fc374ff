#pragma once
#include "backend/plan/roots.h"

namespace tdl::schedule {

/// The shortest tile with which the member still runs well.
double least_tile(const Root::Member& member);

/// Sets the length of the root's tiles, so that what one touches stays in cache. Where that depends on sizes,
/// the length is computed from them when the code runs.
void choose_tile(Root& root, const loops::Machine& machine);

}  // namespace tdl::schedule
