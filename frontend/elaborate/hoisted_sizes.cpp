#include "frontend/elaborate/hoisted_sizes.h"

#include <algorithm>

#include "frontend/elaborate/trees.h"
#include "ir/rewriter.h"
#include "ir/transforms/simplify.h"

namespace tdl::frontend {
namespace {

class EffectRemover : public ir::Rewriter {
 public:
  using Rewriter::Rewriter;

  ir::Values rewrite(const ir::Op& op) override {
    return op->kind == ir::Kind::effect && op->types.empty() ? ir::Values{} : clone(op);
  }
};

/// Uses `outer` for `inner`, although the operations that made those may have other results that stay.
class SizeReplacer : public ir::Rewriter {
 public:
  SizeReplacer(ir::Builder& target, const ir::Values& inner, ir::Values outer)
      : Rewriter(target), inner_(inner), outer_(std::move(outer)) {}

  ir::Values rewrite(const ir::Op& op) override {
    ir::Values results = clone(op);
    for (std::size_t k = 0; k < inner_.size(); ++k) {
      if (inner_[k].op() == op) results[inner_[k].position()] = outer_[k];
    }
    return results;
  }

 private:
  const ir::Values& inner_;
  ir::Values outer_;
};

ir::Values computed_in(const ir::Sizes& shape) {
  ir::Values values;
  for (const ir::Size& size : shape) {
    size.for_each_value([&](const ir::Value& value) {
      if (value.op()->kind > ir::Kind::index) values.push_back(value);
    });
  }
  return values;
}

}  // namespace

Value hoist_sizes(Context& context, const Value& result, const ir::Values& operands) {
  const ir::Values leaves = ir_leaves(result);
  ir::Values sizes;
  for (const ir::Value& leaf : leaves) sizes = joined(sizes, computed_in(leaf.type().shape));
  if (sizes.empty()) return result;
  ir::Builder& builder = context.builder;
  const ir::Region region = builder.close(leaves);
  const Interior interior(region);
  std::erase_if(sizes, [&](const ir::Value& size) { return !interior.holds(size); });
  if (sizes.empty()) {
    builder.open(region.parameters);
    for (const ir::Op& op : region.operations) builder.append(op);
    return result;
  }

  ir::Builder apart;
  const ir::Function for_sizes =
      EffectRemover(apart).run({.body = {region.parameters, region.operations, sizes}});
  SizeReplacer replacer(builder, sizes,
                        ir::Rewriter(builder).inline_region(ir::remove_dead_code(for_sizes).body, operands));
  const ir::Values parameters = replacer.renew(region.parameters);
  builder.open(parameters);
  return with_leaves(result, replacer.inline_region(region, parameters));
}

Value adopt_sizes(Context& context, const Value& result, const Value& model) {
  ir::Values leaves = ir_leaves(result);
  const ir::Values models = ir_leaves(model);
  for (std::size_t k = 0; k < std::min(leaves.size(), models.size()); ++k) {
    ir::Sizes shape = leaves[k].type().shape;
    const ir::Sizes& wanted = models[k].type().shape;
    for (std::size_t axis = 0; axis < std::min(shape.size(), wanted.size()); ++axis) {
      if (computed_in({shape[axis]}).empty()) continue;
      context.check(context.builder.apply(ir::Primitive::equal, {shape[axis].value(), wanted[axis].value()}),
                    {"the result has a size of ", shape[axis], ", but its cotangent has ", wanted[axis]});
      shape[axis] = wanted[axis];
    }
    leaves[k] = context.builder.reshape(leaves[k], shape);
  }
  return with_leaves(result, leaves);
}

}  // namespace tdl::frontend
