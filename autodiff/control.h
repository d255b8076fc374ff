// Sequential control flow, built from code that assigns to C++ variables. Each variable becomes a carried
// value or a result, and holds the right value at each point: before, inside and after.
#pragma once
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::autodiff {

using Variables = std::vector<ir::Value*>;

/// The values that are not empty.
Variables variables_in(ir::Values& values);
Variables operator+(Variables first, const Variables& second);

/// A variable that the body leaves alone keeps the very value that it had.
void build_for(ir::Builder& builder, const ir::Value& index, const Variables& variables,
               const std::function<void()>& body);
/// A `for` for each index, the first outermost.
void build_fors(ir::Builder& builder, std::span<const ir::Value> indices, const Variables& variables,
                const std::function<void()>& body);
/// A variable may start empty if both branches assign it.
void build_if(ir::Builder& builder, const ir::Value& condition, const Variables& variables,
              const std::function<void(bool holds)>& branch);

/// Emits a region's operations for the given arguments, and returns its results.
using RegionRunner = std::function<ir::Values(const ir::Region&, const ir::Values& arguments)>;

/// Rebuilds a `for`, `while` or `if` so that it also carries `extra`, and returns its own results. `run`
/// emits the body or branch.
ir::Values rebuild_carrying(ir::Rewriter& rewriter, const ir::Operation& op, const Variables& extra,
                            const RegionRunner& run);

/// A `for`, or a `while` whose last carried value counts its trips, seen as a `for`.
struct CountedLoop {
  explicit CountedLoop(const ir::Op& op);

  ir::Value index;
  ir::Size trips;
  // One of each for every carried value.
  ir::Values initial;
  ir::Values parameters;
  ir::Values next;
  ir::Values results;
};

}  // namespace tdl::autodiff
