#include "ir/transforms/shared_terms.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/queries.h"

namespace tdl::ir {
namespace {

constexpr std::size_t most_terms = 6;

class Reader : public Rewriter {
 public:
  Reader(const Rewriter& outer, const Values& indices) : Rewriter(outer), indices_(indices) {}

  Values rewrite(const Op& op) override {
    const auto found = stored.find(op.get());
    return found == stored.end() ? clone(op)
                                 : Values{builder.read(found->second, as_sizes((*this)(indices_)))};
  }

  std::unordered_map<const Operation*, Value> stored;

 private:
  const Values& indices_;
};

}  // namespace

std::optional<Region> with_terms_stored(const Rewriter& rewriter, const Op& accumulate) {
  const Region& body = accumulate->body();
  const Values indices = indices_of(body);
  if (indices.empty() || !holds_only_scalar_code(body) || contains(body, Kind::accumulate) ||
      contains(body, Kind::reduce) || contains(body, Kind::for_loop) || contains(body, Kind::while_loop))
    return std::nullopt;
  double largest_total = 0;
  Values terms;
  std::unordered_map<const Operation*, int> users;
  bool is_shared = false;
  for (const Op& addition : body.operations) {
    for (const Value& value : addition->adds_outside ? addition->free_values : Values{}) {
      if (value.type().is_accumulator) largest_total = std::max(largest_total, estimate(value.type().shape));
      if (value.op()->kind != Kind::primitive || !is_float(value.element()) ||
          std::ranges::count(terms, value) > 0)
        continue;
      const std::vector<Op> slice = slice_for(body, {value});
      if (std::ranges::any_of(slice, &Operation::adds_outside)) return std::nullopt;
      bool is_costly = false;
      for (const Op& op : slice) {
        if (op->kind != Kind::primitive || !is_transcendental(op->primitive())) continue;
        is_costly = true;
        is_shared = ++users[op.get()] > 1 || is_shared;
      }
      if (is_costly) terms.push_back(value);
    }
  }
  if (!is_shared || terms.size() > most_terms || estimate(extents_of(body)) > 2 * largest_total)
    return std::nullopt;

  Builder& builder = rewriter.builder;
  builder.open();
  Rewriter copy(rewriter);
  Values own;
  for (const Value& index : indices) {
    const Size extent = rewriter(extent_of(index));
    own.push_back(
        make_index(builder.proves_non_negative(extent) ? extent : maximum(extent, 0), index.name()));
  }
  builder.open(own);
  const Values tensors =
      builder.map(builder.close(copy.inline_region({indices, slice_for(body, terms), terms}, own)));
  Reader reader(rewriter, indices);
  for (std::size_t k = 0; k < terms.size(); ++k) reader.stored.emplace(terms[k].op().get(), tensors[k]);
  const Values initial = rewriter(accumulate->operands);
  builder.consume(initial);
  return builder.close(builder.accumulate(initial, without_dead_operations(reader.clone_region(body))));
}

}  // namespace tdl::ir
