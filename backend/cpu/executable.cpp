#include "backend/cpu/executable.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <unordered_map>
#include <utility>

#include "backend/cpu/jit.h"
#include "runtime/kernel/kernel.h"

namespace tdl::cpu {
namespace {

struct CallContext {
  const loops::Kernel& kernel;
  const Host& host;
  std::vector<Tensor>& results;
  std::vector<double>* seconds;
  std::exception_ptr failure;  // an exception cannot unwind through generated code
};

void time_kernel(const loops::EffectSite& site, double& total) {
  thread_local std::chrono::steady_clock::time_point start;
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(start, now);
  if (!site.starts_timer) std::atomic_ref(total) += elapsed.count() / tdl_team_size();
}

int perform(tdl_call* call, std::int32_t effect, void* const* pointers, const std::int64_t* sizes) {
  auto& context = *static_cast<CallContext*>(call->context);
  const loops::EffectSite& site = context.kernel.effects[effect];
  if (site.starts_timer || !site.timed_kernel.empty()) {
    time_kernel(site, context.seconds->at(effect));
    return 0;
  }
  try {
    std::vector<Tensor> leaves;
    for (const loops::EffectSite::Leaf& leaf : site.leaves) {
      const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(),
                                                static_cast<std::byte*>(*pointers++));
      leaves.push_back({leaf.element, {sizes, sizes + leaf.rank}, borrowed});
      sizes += leaf.rank;
    }
    if (site.delivered_result) {
      context.results[*site.delivered_result] = leaves[0].clone();
    } else {
      context.host.perform(site.effect, leaves);
    }
    return 0;
  } catch (...) {
    context.failure = std::current_exception();
    return 1;
  }
}

template <typename Action>
void locate_errors(const Location& location, const Action& action) {
  try {
    action();
  } catch (Error& error) {
    if (!error.diagnostics[0].location.file) error.diagnostics[0].location = location;
    throw;
  }
}

std::vector<Tensor> allocate_results(const ir::Function& function, const loops::Kernel& kernel,
                                     const std::vector<Tensor>& arguments) {
  std::unordered_map<ir::Value, const Tensor*> argument_of;
  for (std::size_t k = 0; k < function.body.parameters.size(); ++k)
    argument_of[function.body.parameters[k]] = &arguments[k];
  std::vector<Tensor> results(function.body.results.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (std::ranges::any_of(kernel.effects, [&](const auto& site) { return site.delivered_result == k; }))
      continue;
    const ir::Value& result = function.body.results[k];
    std::vector<std::int64_t> shape;
    for (const ir::Size& size : result.type().shape) {
      const auto value_of = [&](const ir::Value& value) {
        return argument_of.at(value)->get(0).as_integer();
      };
      // A negative size is for the kernel's own check to report.
      shape.push_back(std::max<std::int64_t>(size.evaluate(value_of), 0));
    }
    locate_errors(result.op()->location, [&] { results[k] = Tensor::allocate(result.element(), shape); });
  }
  return results;
}

}  // namespace

Executable::Executable(ir::Function function, loops::Kernel kernel, const Target& target, Effort effort,
                       Invoke invoke)
    : function_(std::move(function)), kernel_(std::move(kernel)), invoke_(std::move(invoke)) {
  ensure(kernel_.in_process, "the kernel was lowered for a library");
  require_this_machine(target);
  code_ = load(compile({&kernel_, 1}, target, effort), kernel_.symbol);
}

Executable::Executable(ir::Function function, loops::Kernel kernel, const MachineCode& code)
    : function_(std::move(function)), kernel_(std::move(kernel)), code_(load(code, kernel_.symbol)) {}

std::vector<Tensor> Executable::run(const std::vector<Tensor>& arguments, const Host& host) const {
  std::vector<Tensor> results = allocate_results(function_, kernel_, arguments);
  run_into(results, arguments, host);
  return results;
}

void Executable::run_into(std::vector<Tensor>& results, const std::vector<Tensor>& arguments,
                          const Host& host, std::vector<double>* seconds) const {
  std::vector<void*> pointers;
  for (const Tensor& argument : arguments) pointers.push_back(argument.data.get());
  for (const Tensor& result : results) pointers.push_back(result.data.get());

  static constexpr unsigned char never = 0;
  static_assert(sizeof(*host.interrupt) == 1);
  CallContext context{kernel_, host, results, seconds};
  tdl_call call{.interrupt = host.interrupt ? reinterpret_cast<const unsigned char*>(host.interrupt) : &never,
                .perform = perform,
                .context = &context};
  auto* const kernel = reinterpret_cast<tdl_kernel*>(code_.get());
  const int status =
      invoke_ ? invoke_(kernel, call, arguments, results) : tdl_run(kernel, &call, pointers.data());
  if (status == TDL_OK) return;
  if (status == TDL_INTERRUPTED) throw Interrupted();
  if (status == TDL_EFFECT_FAILED) {
    locate_errors(kernel_.effects[call.site].location, [&] { std::rethrow_exception(context.failure); });
  }
  const loops::FaultSite& site = kernel_.faults[call.site];
  throw site.message.error({call.integers, site.message.pieces.size() - 1}, site.location);
}

}  // namespace tdl::cpu
