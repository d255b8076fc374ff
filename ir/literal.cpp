#include "ir/literal.h"

#include "ir/queries.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

/// Each pass makes builders of its own, so no argument could reach them all.
int& open_scopes() {
  thread_local int count = 0;
  return count;
}

}  // namespace

LiteralBuilding::LiteralBuilding() { ++open_scopes(); }

LiteralBuilding::~LiteralBuilding() { --open_scopes(); }

bool LiteralBuilding::is_on() { return open_scopes() > 0; }

bool LiteralBuilding::hides(const Size& size) {
  constexpr double plain_coefficient = 4096;
  return is_on() && !size.constant() &&
         (!all_values(size, is_size_variable) || largest_coefficient(size) > plain_coefficient);
}

}  // namespace tdl::ir
