#include "cli/crashes.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <string_view>

#include "cli/failure.h"

namespace tdl::cli {
namespace {

void report_crash(int signal) {
  for (const std::string_view piece : {std::string_view("error: internal error: "),
                                       {sigdescr_np(signal)},
                                       {"\nnote: "},
                                       internal_error_note,
                                       {"\n"}}) {
    if (write(STDERR_FILENO, piece.data(), piece.size()) < 0) break;
  }
  _exit(exit_status::internal_error);
}

/// Memory can run out where no exception may pass, as in a destructor.
[[noreturn]] void report_uncaught() {
  if (std::current_exception() == nullptr) std::abort();
  _exit(report_current_exception());
}

}  // namespace

void explain_fatal_signals() {
  std::set_terminate(report_uncaught);
  struct sigaction action{};
  action.sa_handler = [](int) {};  // unlike SIG_IGN, child processes do not inherit it
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaction(signal, &action, nullptr);

  static std::array<std::byte, 1 << 16> spare_stack;  // the crash may be that the real one is full
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  action.sa_handler = report_crash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
}

}  // namespace tdl::cli
