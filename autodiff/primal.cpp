#include "autodiff/primal.h"

#include "ir/prover.h"
#include "ir/transforms/few_elements.h"

namespace tdl::autodiff {

using ir::Kind;
using ir::Value;
using ir::Values;

bool is_guard(const ir::Operation& op) {
  ir::Sizes facts;
  if (op.kind == Kind::check) collect_facts(op.operands[0], true, facts);
  return !facts.empty();
}

Values Primal::rewrite(const ir::Op& op) {
  if (auto entry = recalled_.extract(op.get())) return {entry.mapped()};
  if (op->kind == Kind::add_to && muted.contains(op->operands[0])) return {};
  // An `all_reduce` is repeated for its results, by every process alike.
  const bool is_output = op->kind == Kind::effect && op->types.empty();
  if (repeats_ && (is_output || (op->kind == Kind::check && !is_guard(*op)))) return {};
  return clone(op);
}

void Primal::recall_results(const ir::Op& map, const ir::Sizes& index) {
  const Values& yielded = map->body().results;
  for (std::size_t k = 0; k < yielded.size(); ++k) {
    // A maximum is found again, since it must equal an element of this run, where a sum may round
    // differently.
    const ir::Operation& source = *yielded[k].op();
    const bool is_sum = source.kind == Kind::reduce && source.reducer() == ir::Reducer::sum;
    const bool is_nest = is_sum || (source.kind == Kind::map && source.types.size() == 1);
    if ((is_nest || source.kind == Kind::primitive) && is_float(yielded[k].element()) &&
        !map->uses(yielded[k])) {
      recalled_[&source] = builder.subtensor((*this)(Value(map, k)), index);
    }
  }
}

void Primal::define(const ir::Op& op, const Values& results) {
  for (std::size_t k = 0; k < results.size(); ++k) {
    results[k].suggest_name(op->names[k]);
    bind(Value(op, k), results[k]);
  }
}

Application Primal::application(const ir::Op& primitive, const Activity& activity) const {
  const Value result(primitive);
  return {primitive->primitive(), (*this)(primitive->operands), (*this)(result), activity.is_summed(result)};
}

Value Primal::elements_under(const ir::Operation& update, const Value& tensor) {
  return builder.tabulate((*this)(update.operands[1].type().shape), [&](const ir::Sizes& offsets) {
    return builder.read(tensor, position_in(slices_of(update), offsets));
  });
}

Value Primal::if_tied(const ir::Op& reduce, const Value& seed) {
  // Asking which lose, not which are equal, lets a NaN through instead of giving a gradient of zero.
  Values pair = (*this)(Values{reduce->body().results[0], Value(reduce)});
  if (reduce->reducer() == ir::Reducer::minimum) std::swap(pair[0], pair[1]);
  const Value loses = builder.apply(ir::Primitive::less, pair);
  return builder.apply(ir::Primitive::select, {loses, ir::constant(seed.element(), 0), seed});
}

Value Primal::count_ties(const ir::Op& reduce) {
  const Repeat repeat(*this, true);
  const Values indices = renew(reduce->body().parameters);
  builder.open(indices);
  inline_region(reduce->body(), indices);
  const Value one_if_tied = if_tied(reduce, ir::constant(reduce->types[0].element, 1));
  Value count = builder.reduce(ir::Reducer::sum, builder.close({one_if_tied}));
  count.suggest_name("ties");
  return count;
}

}  // namespace tdl::autodiff
