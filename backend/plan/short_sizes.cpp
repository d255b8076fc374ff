#include "backend/plan/short_sizes.h"

#include <algorithm>

#include "ir/prover.h"

namespace tdl::schedule {

std::optional<std::int64_t> known_limit(const ir::Size& size) {
  std::int64_t limit = 256;
  if (size.constant()) return size.constant();
  if (!ir::is_free_of_data(size) || !ir::proves_non_negative(limit - size)) return std::nullopt;
  while (limit > 1 && ir::proves_non_negative(limit / 2 - size)) limit /= 2;
  return limit;
}

bool have_known_limits(const ir::Sizes& sizes) {
  return std::ranges::all_of(sizes, [](const ir::Size& size) { return known_limit(size).has_value(); });
}

}  // namespace tdl::schedule
