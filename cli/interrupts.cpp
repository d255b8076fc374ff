#include "cli/interrupts.h"

#include <csignal>

#include "runtime/signal_cleanup.h"

namespace tdl::cli {

std::atomic<bool>& catch_interrupts(Interrupts which) {
  static std::atomic<bool> interrupted;  // a signal handler has no other way to reach it
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (which == Interrupts::first && action.sa_handler == SIG_IGN)
    return interrupted;  // as in a background job
  if (which == Interrupts::first) {
    action.sa_handler = [](int signal) {
      if (interrupted.exchange(true)) runtime::SignalCleanup::end_process(signal);
    };
  } else {
    action.sa_handler = [](int) { interrupted = true; };
  }
  action.sa_flags = which == Interrupts::first ? SA_RESTART : 0;
  sigaction(SIGINT, &action, nullptr);
  return interrupted;
}

}  // namespace tdl::cli
