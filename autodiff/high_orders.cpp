#include "autodiff/high_orders.h"

#include <algorithm>
#include <utility>

#include "ir/analysis.h"
#include "ir/rewriter.h"

namespace tdl::autodiff {
namespace {

using ir::Kind;

constexpr int least_order = 4;

int own_order(const ir::Operation& op) { return op.kind == Kind::vjp || op.kind == Kind::jvp ? 1 : 0; }

int order_of(const ir::Region& region) {
  int order = 0;
  for (const ir::Op& op : region.operations) {
    for (const ir::Region& inner : op->regions) order = std::max(order, own_order(*op) + order_of(inner));
  }
  return order;
}

bool is_one_scalar(const ir::Values& values) {
  return values.size() == 1 && values[0].is_scalar() && is_float(values[0].element());
}

class Pusher : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  ir::Values rewrite(const ir::Op& op) override {
    around_ += own_order(*op);
    ir::Values results = suits(*op) ? pushed(*op) : clone(op);
    around_ -= own_order(*op);
    return results;
  }

 private:
  /// A rule or an effect may tell the modes apart.
  bool suits(const ir::Operation& op) const {
    return op.kind == Kind::vjp && is_one_scalar(op.body().parameters) && is_one_scalar(op.body().results) &&
           !op.has_effect && !contains(op.body(), Kind::custom) &&
           around_ + order_of(op.body()) >= least_order;
  }

  ir::Values pushed(const ir::Operation& vjp) {
    const ir::Value point = (*this)(vjp.operands[0]);
    const ir::Values both = builder.jvp({point, ir::constant(point.element(), 1)}, clone_region(vjp.body()));
    return {both[0], builder.cast(builder.apply(ir::Primitive::chain, {(*this)(vjp.operands[1]), both[1]}),
                                  point.element())};
  }

  int around_ = 0;
};

}  // namespace

ir::Function push_high_orders(const ir::Function& function) {
  ir::Builder builder;
  return order_of(function.body) < least_order ? function : Pusher(builder).run(function);
}

}  // namespace tdl::autodiff
