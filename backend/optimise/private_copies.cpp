#include "backend/optimise/private_copies.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/plan/nests.h"
#include "backend/plan/work.h"
#include "ir/analysis.h"
#include "ir/prover.h"
#include "ir/queries.h"
#include "ir/rewriter.h"
#include "ir/wrapping.h"

namespace tdl::schedule {
namespace {

using namespace ir;

constexpr std::int64_t most_copies = 8;
constexpr std::int64_t least_work = 1 << 15;        // of one part
constexpr std::int64_t work_for_each_element = 16;  // that a part must do to pay for its copy

/// How many parts pay, or nothing if the scatter is better left whole.
std::optional<Size> count_parts(const Operation& scatter, const loops::Machine& machine) {
  const Values indices = indices_of(scatter.body());
  if (indices.empty() || scatter.operands.empty() || scatter.adds_outside || scatter.has_effect)
    return std::nullopt;
  const Size& trips = extent_of(indices[0]);
  // Parts of an index whose trips are apart already would give the threads nothing new.
  const Values independent = independent_indices(scatter);
  const bool has_tasks =
      estimate(extents_of({independent})) >= 32 || std::ranges::count(independent, indices[0]) > 0;
  if (has_tasks || !is_free_of_data(trips) || !proves_non_negative(trips)) return std::nullopt;
  Size elements;
  for (const Value& total : scatter.operands) elements = elements + product(total.type().shape);
  const Size needed = elements * work_for_each_element + least_work;
  const Size parts = maximum(
      minimum(minimum(floor_divide(wrapped(count_work(scatter, machine)), needed), trips), most_copies), 1);
  if (!parts.constant()) return parts;
  if (parts == 1) return std::nullopt;
  return Size(std::bit_floor(static_cast<std::uint32_t>(parts.offset())));
}

class Cutter : public Rewriter {
 public:
  Cutter(Builder& target, const loops::Machine& machine) : Rewriter(target), machine_(machine) {}

  Values rewrite(const Op& op) override {
    if (!is_nest(*op) || in_nest_) return clone(op);
    in_nest_ = true;
    const auto parts = op->kind == Kind::accumulate ? count_parts(*op, machine_) : std::nullopt;
    Values results = parts ? cut_if_several(op, (*this)(*parts)) : clone(op);
    in_nest_ = false;
    return results;
  }

 private:
  /// Even one part passes over its copy, which must cost no more than the tensor did.
  Values cut_if_several(const Op& scatter, const Size& parts) {
    const auto is_cheap_to_pass = [](const Value& total) {
      return is_fill(*total.op()) ||
             (is_constant(total.type().shape) && estimate(total.type().shape) <= 1024);
    };
    if (parts.constant() || std::ranges::all_of(scatter->operands, is_cheap_to_pass))
      return cut(*scatter, parts);
    const Value are_several = builder.all_non_negative({parts - 2});
    builder.open();
    Region in_parts = builder.close(cut(*scatter, parts));
    builder.open();
    Region whole = builder.close(clone(scatter));
    return builder.if_else(are_several, std::move(in_parts), std::move(whole));
  }

  Values cut(const Operation& scatter, const Size& parts) {
    const Region& body = scatter.body();
    const Size trips = (*this)(extent_of(body.parameters[0]));
    const Size length = floor_divide(trips + parts - 1, parts);
    const Value part = make_index(parts, "part");
    builder.open({part});
    Values zeros;
    for (const Type& type : scatter.types) zeros.push_back(builder.zeros((*this)(type)));
    builder.consume(zeros);
    Values parameters = renew(body.parameters);
    const Size first = Size(part) * length;
    parameters[0] = make_index(minimum(trips - first, length), parameters[0].name());
    Values arguments = parameters;
    arguments[0] = (first + Size(parameters[0])).value();
    builder.open(parameters);
    const Values own = builder.accumulate(zeros, builder.close(inline_region(body, arguments)));
    const Values copies = builder.map(builder.close(own));

    Values totals;
    for (std::size_t k = 0; k < copies.size(); ++k) {
      const Value initial = (*this)(scatter.operands[k]);
      totals.push_back(builder.tabulate(initial.type().shape, [&](const Sizes& index) {
        const Value added = builder.reduce(Reducer::sum, {parts}, [&](Sizes position) {
          position.insert(position.end(), index.begin(), index.end());
          return builder.read(copies[k], std::move(position));
        });
        return builder.apply(Primitive::add, {builder.read(initial, index), added});
      }));
    }
    return totals;
  }

  const loops::Machine& machine_;
  bool in_nest_ = false;  // which has the threads already
};

}  // namespace

Function scatter_into_copies(const Function& function, const loops::Machine& machine) {
  Builder builder;
  return Cutter(builder, machine).run(function);
}

}  // namespace tdl::schedule
