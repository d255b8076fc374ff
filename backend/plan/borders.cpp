#include "backend/plan/borders.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/division.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/wrapping.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr std::size_t heaviest_body = 400;  // operations

}  // namespace

bool is_far_from_wrapping(const Size& side) {
  return is_free_of_data(side) && range_of(side).is_within(0x1p61L);
}

std::vector<Op> borders_along(const Region& body, const Value& index) {
  const Values known = joined(free_values(body), indices_of(body));
  const auto is_known = [&](const Value& value) { return std::ranges::count(known, value) > 0; };
  const auto is_border = [&](const Op& op) {
    const Value result(op);
    if (!is_primitive(result, Primitive::less) && !is_primitive(result, Primitive::less_equal)) return false;
    if (op->operands[0].element() != ElementType::i64 || !op->uses(index) || may_divide_by_zero(*op) ||
        !std::ranges::all_of(op->free_values, is_known))
      return false;
    const Sizes sides = as_sizes(op->operands);
    const std::size_t moving = sides[0].depends_on(index) ? 0 : 1;
    return !sides[1 - moving].depends_on(index) && constant_step(sides[moving], index) != 0 &&
           is_far_from_wrapping(sides[moving]);
  };
  std::vector<Op> borders;
  std::size_t weight = 0;
  walk(body, [&](const Op& op) {
    ++weight;
    if (op->kind == Kind::primitive && is_border(op)) borders.push_back(op);
  });
  const Dependents of_borders(body, Values(borders.begin(), borders.end()));
  bool guards_access = false;
  walk(body, [&](const Op& op) {
    if (op->kind != Kind::if_else || !of_borders.include(op->operands[0])) return;
    for (const Region& branch : op->regions)
      guards_access |= contains(branch, Kind::read) || op->adds_outside;
  });
  return guards_access && weight <= heaviest_body ? borders : std::vector<Op>{};
}

}  // namespace tdl::schedule
