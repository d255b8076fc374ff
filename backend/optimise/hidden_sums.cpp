#include "backend/optimise/hidden_sums.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"
#include "ir/rewriter.h"

namespace tdl::schedule {
namespace {

using namespace ir;

/// How a trip adds to one carried value: by an inner accumulation, or else a term at a position.
struct Addition {
  std::vector<Op> replaced;
  Value term;
  Sizes position;
  bool subtracts = false;
};

std::size_t count_uses(const Region& body, const Value& value) {
  const auto in = [&](const Values& values) {
    return static_cast<std::size_t>(std::ranges::count_if(values, [&](const Value& each) {
      return each == value || (each.is_floating() && each.op()->uses(value));
    }));
  };
  std::size_t count = in(body.results);
  for (const Op& op : body.operations) {
    if (op->uses(value))
      count += std::max<std::size_t>(in(op->operands), 1) + (is_used_in_regions(*op, value) ? 1 : 0);
  }
  return count;
}

std::optional<Addition> as_addition(const Region& body, std::size_t position) {
  const Value carried = carried_parameter(body, position);
  const Value& next = body.results[position];
  const Op& last = next.op();
  if (!is_float(carried.element()) || count_uses(body, next) != 1) return std::nullopt;
  if (last->kind == Kind::accumulate) {
    const bool is_all = last->operands == Values{carried} && count_uses(body, carried) == 1;
    return is_all ? std::optional(Addition{{last}}) : std::nullopt;
  }
  Addition addition;
  Value sum = next;
  if (!carried.is_scalar()) {
    if (last->kind != Kind::update || last->operands[0] != carried || !last->operands[1].is_scalar())
      return std::nullopt;
    addition = {.replaced = {last}, .position = last->sizes};
    sum = last->operands[1];
  }
  addition.subtracts = is_primitive(sum, Primitive::subtract);
  if ((!addition.subtracts && !is_primitive(sum, Primitive::add)) || count_uses(body, sum) != 1)
    return std::nullopt;
  for (std::size_t side = 0; side < (addition.subtracts ? 1 : 2); ++side) {
    const Value& old = sum.op()->operands[side];
    const Operation& read = *old.op();
    const bool is_old = carried.is_scalar()
                            ? old == carried
                            : read.kind == Kind::read && read.operands[0] == carried &&
                                  read.sizes == addition.position && count_uses(body, carried) == 2;
    if (!is_old || count_uses(body, old) != 1) continue;
    addition.term = sum.op()->operands[1 - side];
    addition.replaced = joined(addition.replaced, {sum.op(), old.op()});
    return addition;
  }
  return std::nullopt;
}

class Finder : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (op->kind != Kind::for_loop || op->has_effect || op->operands.empty()) return clone(op);
    const Values initial = (*this)(op->operands);
    builder.consume(initial);
    Region body = clone_region(op->body());
    std::vector<Addition> additions;
    for (std::size_t k = 0; k < initial.size(); ++k) {
      auto addition = as_addition(body, k);
      if (!addition) return builder.for_loop(initial, std::move(body));
      additions.push_back(std::move(*addition));
    }
    return builder.accumulate(initial, with_accumulators(body, additions));
  }

 private:
  Region with_accumulators(const Region& body, const std::vector<Addition>& additions) {
    Rewriter copier(builder);
    Values parameters = copier.renew({body.parameters[0]});
    for (const Value& next : body.results) parameters.push_back(make_accumulator(next.type(), next.name()));
    builder.open(parameters);
    for (const Op& op : body.operations) {
      const auto replaces_it = [&](const Addition& addition) {
        return std::ranges::count(addition.replaced, op) > 0;
      };
      if (std::ranges::none_of(additions, replaces_it)) copier.visit(op);
    }
    for (std::size_t k = 0; k < additions.size(); ++k) {
      const Addition& addition = additions[k];
      if (addition.term) {
        const Value term = copier(addition.term);
        builder.add_to(parameters[k + 1], copier(addition.position),
                       addition.subtracts ? builder.apply(Primitive::negate, {term}) : term);
        continue;
      }
      const Region& inner = addition.replaced[0]->body();
      const Values indices = copier.renew(indices_of(inner));
      builder.open(indices);
      builder.accumulate({},
                         builder.close(copier.inline_region(inner, joined(indices, {parameters[k + 1]}))));
    }
    return builder.close();
  }
};

}  // namespace

Function find_hidden_sums(const Function& function) {
  Builder builder;
  return Finder(builder).run(function);
}

}  // namespace tdl::schedule
