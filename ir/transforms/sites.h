#pragma once
#include <optional>

#include "ir/transforms/index_solver.h"

namespace tdl::ir {

/// One `add_to`, and the way to it from an `accumulate`.
struct Site {
  struct Level {
    const Region* region;
    Op next;  // in that region: an inner accumulate, an `if`, or the addition
  };
  std::vector<Level> path;
  Values indices;
  IndexSolution solution;
  /// Where it adds. An index that is only checked, as in a loop whose length is data, stands here unchecked.
  Sizes position;
  bool is_checked = false;  // it has such an index

  const Operation& addition() const { return *path.back().next; }
  bool is_true_branch(std::size_t level) const {
    return path[level + 1].region == path[level].next->regions.data();
  }
  /// For each level, the operations that the conditions below it and `wanted` need.
  std::vector<std::vector<Op>> slices(const Value& wanted) const;
};

/// Those that stand under nothing but `if`s and rectangular accumulations.
std::vector<Site> sites_in(const Operation& accumulate);

/// The cost of the site's term, if it can be computed apart from the rest of the nest.
std::optional<double> term_work(const Site& site);

/// Fills in the site's solution, unless there is none or it would make many more trips.
bool solve(const Operation& nest, Site& site);

/// Whether the site's reach along an axis grows with the axis, and is the same at every trip of the loops
/// around it. Estimates cannot tell, since they give every variable the same size.
bool spans(const Site& site, std::size_t axis);

/// Whether the box may be far larger than what the site reaches: a solved window's box is its whole axis.
bool has_loose_box(const Site& site);

/// Whether a sum for each site would evaluate the same `exp`, `sin` or the like several times over.
bool repeats_slow_work(const std::vector<Site>& sites);

}  // namespace tdl::ir
