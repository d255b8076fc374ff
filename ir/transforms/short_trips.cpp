#include "ir/transforms/short_trips.h"

#include "ir/transforms/few_elements.h"
#include "ir/transforms/invariants.h"
#include "ir/transforms/old_versions.h"

namespace tdl::ir {

Function shorten_trips(const Function& function) {
  return spare_old_versions(sink_into_first_trips(keep_to_few_elements(hoist_invariants(function))));
}

}  // namespace tdl::ir
