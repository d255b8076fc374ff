// Sequential control flow, built from code that assigns to C++ variables. Each variable becomes a carried
// value or a result, and holds the right value at each point: before, inside and after.
#pragma once
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::ir {

using Variables = std::vector<Value*>;

/// The values that are not empty.
Variables variables_in(Values& values);
Variables operator+(Variables first, const Variables& second);

/// A variable that the body leaves alone keeps the very value that it had.
void build_for(Builder& builder, const Value& index, const Variables& variables,
               const std::function<void()>& body);
/// A `for` for each index, the first outermost.
void build_fors(Builder& builder, std::span<const Value> indices, const Variables& variables,
                const std::function<void()>& body);
/// A variable may start empty if both branches assign it.
void build_if(Builder& builder, const Value& condition, const Variables& variables,
              const std::function<void(bool holds)>& branch);

/// Emits a region's operations for the given arguments, and returns its results.
using RegionRunner = std::function<Values(const Region&, const Values& arguments)>;

/// Rebuilds a `for`, `while` or `if` so that it also carries `extra`, and returns its own results. `run`
/// emits the body or branch.
Values rebuild_carrying(Rewriter& rewriter, const Operation& op, const Variables& extra,
                        const RegionRunner& run);

}  // namespace tdl::ir
