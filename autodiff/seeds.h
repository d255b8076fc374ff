// Arithmetic on the seeds and results of a custom rule, each of which is a list of float tensors.
#pragma once
#include "ir/builder.h"

namespace tdl::autodiff {

using LinearMap = std::function<ir::Values(const ir::Values& seeds)>;

ir::Values zeros_like(ir::Builder& builder, const ir::Values& values);
ir::Values parameters_like(const ir::Values& values);
ir::Values combined(ir::Builder& builder, const ir::Values& left, ir::Primitive how, const ir::Values& right);

/// Seeds that are special to no rule: irregular, of both signs, and between 1.25 and 2.25 in size.
ir::Values generic_like(ir::Builder& builder, const ir::Values& seeds);

/// `rule`, run on seeds that are scaled so that the largest is 1, and not run on zeros. An absolute tolerance
/// in it then means the same for a seed of any size.
ir::Region normalised(ir::Builder& builder, const ir::Region& rule);

/// `rule(seeds)` as `rule(generic + seeds) - rule(generic)`. That is the same function of everything if the
/// rule is linear, and its code can be differentiated even where `seeds` would end a loop at once.
ir::Values shifted(ir::Builder& builder, const LinearMap& rule, const ir::Values& seeds);

/// The bool that says whether `rule`, which gave `results` for `seeds`, agrees with a linear map on seeds of
/// up to several times their size, and several times 1.
ir::Value acts_linearly(ir::Builder& builder, const LinearMap& rule, const ir::Values& seeds,
                        const ir::Values& results, bool is_approximate);

/// The transpose of `rule` applied to `weights`, from one run of the rule for each element of its seeds,
/// whose types are those of `model`.
ir::Values transpose_by_passes(ir::Builder& builder, const LinearMap& rule, const ir::Values& model,
                               const ir::Values& weights);

}  // namespace tdl::autodiff
