#include "driver/pipeline.h"

#include <algorithm>

#include "autodiff/differentiate.h"
#include "backend/cuda/plan/staging.h"
#include "backend/optimise/factors.h"
#include "backend/optimise/fission.h"
#include "backend/optimise/inlining.h"
#include "backend/optimise/layouts.h"
#include "backend/optimise/packing.h"
#include "backend/optimise/private_copies.h"
#include "backend/optimise/small_batches.h"
#include "ir/analysis.h"
#include "ir/transforms/distribute.h"
#include "ir/transforms/gather.h"
#include "ir/transforms/limit_trips.h"
#include "ir/transforms/ownership.h"
#include "ir/transforms/scalarise.h"
#include "ir/transforms/simplify.h"
#include "ir/transforms/widen.h"

namespace tdl::driver {
namespace {

class Passes {
 public:
  using Pass = std::function<ir::Function(const ir::Function&)>;

  Passes(ir::Function function, const Observer& observe) : function_(std::move(function)), observe_(observe) {
    if (observe_) observe_("elaborate", function_);
  }

  void run(std::string_view name, const Pass& pass) {
    function_ = pass(function_);
    if (observe_) observe_(name, function_);
  }

  void run_and_simplify(std::string_view name, const Pass& pass) {
    run(name, pass);
    run("simplify", ir::simplify);
  }

  void run_and_sweep(std::string_view name, const Pass& pass) {
    run(name, pass);
    run("dead code", ir::remove_dead_code);
  }

  const ir::Function& result() const { return function_; }

 private:
  ir::Function function_;
  const Observer& observe_;
};

void differentiate_into_nests(Passes& passes, const Passes::Pass& scalarise) {
  passes.run("simplify", ir::simplify);
  passes.run_and_simplify("scalarise", scalarise);
  passes.run_and_sweep("distribute", ir::distribute);
  passes.run_and_simplify("differentiate", autodiff::differentiate);
  passes.run_and_sweep("distribute", ir::distribute);
  passes.run_and_simplify("gather", ir::gather_from_scatter);
  passes.run_and_sweep("distribute", ir::distribute);
}

void fuse_nests(Passes& passes) {
  passes.run_and_simplify("inline", schedule::inline_producers);
  if (ir::contains(passes.result().body, ir::Kind::for_loop)) {
    passes.run_and_simplify("fission", schedule::split_loops);
    passes.run_and_simplify("gather", ir::gather_from_scatter);
  }
  passes.run("layouts", schedule::choose_layouts);
  if (ir::contains(passes.result().body, ir::Kind::accumulate)) passes.run("widen", ir::widen_long_sums);
}

}  // namespace

ir::Function prepare_for_interpreter(const ir::Function& function, const Observer& observe) {
  Passes passes(function, observe);
  passes.run("differentiate", autodiff::differentiate);
  passes.run("ownership", ir::insert_copies);
  return passes.result();
}

ir::Function prepare_for_printing(const ir::Function& function, const Observer& observe) {
  Passes passes(function, observe);
  passes.run("differentiate", autodiff::differentiate);
  passes.run("simplify", ir::simplify);
  passes.run("gather", ir::gather_from_scatter);
  passes.run("simplify", ir::simplify);
  return passes.result();
}

ir::Function prepare_native(const ir::Function& function, const loops::Machine& machine,
                            const Observer& observe) {
  Passes passes(function, observe);
  differentiate_into_nests(passes, ir::scalarise);
  fuse_nests(passes);
  const auto has_fixed_shape = [](const ir::Value& value) { return ir::is_constant(value.type().shape); };
  if (!std::ranges::all_of(function.body.parameters, has_fixed_shape))
    passes.run_and_sweep("batches", schedule::provide_for_small_batches);
  passes.run_and_sweep(
      "pack", [&](const ir::Function& nests) { return schedule::pack_contractions(nests, machine); });
  passes.run_and_sweep(
      "factors", [&](const ir::Function& nests) { return schedule::store_shared_factors(nests, machine); });
  if (ir::contains(passes.result().body, ir::Kind::accumulate))
    passes.run("copies", schedule::scatter_into_copies);
  passes.run_and_simplify("inline", schedule::inline_producers);
  passes.run("limit trips", ir::limit_trips);
  passes.run("ownership", ir::insert_copies);
  return passes.result();
}

ir::Function prepare_cuda(const ir::Function& function, const Observer& observe) {
  const auto flatten = [](const ir::Function& nests) {
    // Splitting leaves views inside nests, which the second pass flattens.
    return ir::distribute(ir::remove_dead_code(ir::distribute_where(nests, cuda::is_better_flat)));
  };
  Passes passes(function, observe);
  differentiate_into_nests(passes, ir::scalarise_unless_fusable);
  passes.run_and_simplify("flatten", flatten);
  fuse_nests(passes);
  passes.run_and_simplify("inline", schedule::inline_producers);
  passes.run_and_sweep("flatten", flatten);
  passes.run_and_sweep("keep on device", cuda::keep_on_device);
  passes.run("limit trips", ir::limit_trips);
  passes.run("ownership", ir::insert_copies);
  return passes.result();
}

}  // namespace tdl::driver
