#include "ir/transforms/limit_trips.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "ir/wrapping.h"

namespace tdl::ir {
namespace {

constexpr std::int64_t most_trips = std::int64_t{1} << 60;

bool may_be_endless(const Size& extent) { return range_of(extent).greatest > 2.0L * most_trips; }

bool needs_limit(const Op& op) {
  return (op->kind == Kind::reduce || op->kind == Kind::accumulate) && (op->has_bound || op->has_check) &&
         std::ranges::any_of(extents_of(op->body()), may_be_endless);
}

class Limiter : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Values rewrite(const Op& op) override {
    if (!needs_limit(op)) return clone(op);
    Operation limited{.kind = op->kind, .operands = (*this)(op->operands), .attribute = op->attribute};
    builder.consume(limited.operands);
    Values parameters = renew(op->body().parameters);
    for (Value& index : parameters) {
      if (is_index(index) && may_be_endless(extent_of(index)))
        index = make_index(minimum(wrapped(extent_of(index)), most_trips), index.name());
    }
    builder.open(parameters);
    limited.regions.push_back(builder.close(inline_region(op->body(), parameters)));
    return builder.emit(std::move(limited));
  }
};

}  // namespace

Function limit_trips(const Function& function) {
  bool is_needed = false;
  walk(function.body, [&](const Op& op) { is_needed = is_needed || needs_limit(op); });
  Builder builder;
  return is_needed ? Limiter(builder).run(function) : function;
}

}  // namespace tdl::ir
