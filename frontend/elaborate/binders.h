// The `for i in a..b, *j in S, x in t` of loops, comprehensions and reductions.
#pragma once
#include <span>

#include "frontend/elaborate/context.h"

namespace tdl::frontend {

/// Consecutive binders whose bounds do not depend on one another, or one binder over a tuple.
struct Nest {
  std::span<const syntax::Binder> binders;
  std::size_t end = 0;          // the position of the next binder
  std::optional<Values> items;  // of the tuple
  ir::Sizes starts;
  ir::Sizes extents;                      // possibly negative
  std::map<std::size_t, ir::Size> lasts;  // by position among those, where a `reversed` range begins
  std::vector<std::size_t> ranks;         // how many of those each binder has
  bool shows_progress = false;

  /// One new index for each extent, with the user's names.
  ir::Values make_indices(const Context& context) const;
  /// Binds the binders' names, for the trip that is at `trip` counting from 0.
  void bind(Context& context, const ir::Sizes& trip) const;
  /// Makes a reversed range empty even where the difference of its bounds would wrap. A comprehension has no
  /// need, since its extents are checked as sizes.
  void count_without_wrapping(const Context& context);
  bool is_never_empty(const Context& context) const;
};

/// Evaluates the sources of the nest that starts at `first`. Only a loop may show progress.
Nest evaluate_nest(Context& context, const std::vector<syntax::Binder>& binders, std::size_t first,
                   bool is_loop = false);

/// Calls `trip` with the names bound for each item of a tuple, or each point of ranges that are constant.
void unroll(Context& context, const Nest& nest, const std::function<void()>& trip);

}  // namespace tdl::frontend
