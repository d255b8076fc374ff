#include "backend/cuda/timing.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/executable.h"
#include "runtime/cuda/timing.h"

namespace tdl::cuda {
namespace {

/// A call whose timer sites take the device's time for the last launch, and not the host's clock.
struct TimedCall : tdl_call {
  decltype(tdl_call::perform) perform_effect;
  const std::vector<loops::EffectSite>& sites;
  const std::function<bool(double)>& called;
  std::vector<double>& seconds;
  double last_launch = 0;
};

int perform(tdl_call* call, std::int32_t effect, void* const* leaves, const std::int64_t* sizes) {
  auto& timed = static_cast<TimedCall&>(*call);
  const loops::EffectSite& site = timed.sites[effect];
  if (!site.starts_timer && site.timed_kernel.empty())
    return timed.perform_effect(call, effect, leaves, sizes);
  timed.seconds[effect] += std::exchange(timed.last_launch, 0);
  return 0;
}

TimedCall& call_of(const tdl_cuda_timer* timer) { return *static_cast<TimedCall*>(timer->context); }

}  // namespace

Timing time_calls(const ir::Function& function, const Program& program, const Target& target,
                  const std::vector<Tensor>& arguments, const Host& host,
                  const std::function<bool(double)>& called) {
  const std::vector<loops::EffectSite>& sites = program.host.effects;
  Timing timing{.device = this_gpu().name, .seconds = std::vector<double>(sites.size())};
  const auto run = [&](tdl_kernel* kernel, tdl_call& call, std::span<const tdl_cuda_argument> described) {
    TimedCall timed{call, call.perform, sites, called, timing.seconds};
    timed.perform = perform;
    tdl_cuda_timer timer{
        .called = [](tdl_cuda_timer* self, double seconds) -> int { return call_of(self).called(seconds); },
        .context = &timed};
    if (std::ranges::any_of(sites, &loops::EffectSite::starts_timer))
      timer.launched = [](tdl_cuda_timer* self, std::int64_t, double seconds) {
        call_of(self).last_launch = seconds;
      };
    const int status = tdl_cuda_time(kernel, &timed, described.data(), std::ssize(described), &timer);
    call = static_cast<const tdl_call&>(timed);
    timing.temporary_bytes = timer.temporary_bytes;
    return status;
  };
  make_executable(function, program, target, run).run(arguments, host);
  return timing;
}

}  // namespace tdl::cuda
