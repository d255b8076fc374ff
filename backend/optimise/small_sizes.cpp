#include "backend/optimise/small_sizes.h"

#include <algorithm>

#include "backend/plan/short_sizes.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/size_variable.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// A second form adds a third to the compile time, which fewer nests in a trip would not repay.
constexpr int least_nests = 32;
/// More sizes than this are seldom all small.
constexpr std::size_t most_variables = 3;
/// A nest with this many trips, even at small sizes, dwarfs the cost of starting it.
constexpr double long_nest = 1 << 16;

void add_sizes(const Operation& loop, Values& variables) {
  Values found;
  int nests = 0;
  bool has_long_nest = false;
  walk(loop.body(), [&](const Op& op) {
    if (!is_nest(*op)) return;
    const Sizes extents = extents_of(op->body());
    nests += std::ranges::all_of(extents, is_free_of_data) && !have_known_limits(extents) ? 1 : 0;
    double trips = 1;
    for (const Size& extent : extents) {
      trips *= estimate(extent.substitute([&](const Value& value) {
        if (is_size_variable(value)) found.push_back(value);
        return Size(small_size);
      }));
    }
    has_long_nest = has_long_nest || trips >= long_nest;
  });
  // A loop over those same sizes, such as over a matrix's blocks, is soon over when they are small.
  const auto is_found = [&](const Value& value) { return std::ranges::count(found, value) > 0; };
  const bool is_short = loop.kind == Kind::for_loop && any_value(extents_of(loop.body())[0], is_found);
  if (nests < least_nests || has_long_nest || is_short) return;
  for (const Value& variable : found) {
    if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
  }
}

void find_loops(const Region& region, Values& variables) {
  for (const Op& op : region.operations) {
    if (is_loop(*op)) {
      add_sizes(*op, variables);
    } else {
      for (const Region& inner : op->regions) find_loops(inner, variables);
    }
  }
}

}  // namespace

Values sizes_of_long_trips(const Function& function) {
  Values variables;
  find_loops(function.body, variables);
  return variables.size() <= most_variables ? variables : Values{};
}

Function with_small_sizes(const Function& function, const Values& variables) {
  Builder builder;
  Rewriter rewriter(builder);
  Values parameters;
  for (const Value& parameter : function.body.parameters) {
    if (std::ranges::count(variables, parameter) == 0 || SizeVariable(parameter).least() > small_size) {
      parameters.push_back(rewriter.renew({parameter})[0]);
      continue;
    }
    const Op small = finish({.kind = Kind::size_variable,
                             .sizes = {SizeVariable(parameter).least(), small_size / 2, small_size},
                             .types = {parameter.type()},
                             .names = {parameter.name()}});
    rewriter.bind(parameter, parameters.emplace_back(small));
  }
  builder.open(parameters);
  return function.with_body(builder.close(rewriter.inline_region(function.body, parameters)));
}

}  // namespace tdl::schedule
