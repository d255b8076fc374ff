// What a process removes before SIGINT, SIGTERM, SIGHUP or SIGQUIT ends it.
//
// This code also runs in other people's programs. So a signal is caught only while there is something to
// remove, and only if it would have ended the process, which it then still does.
#pragma once
#include <sys/types.h>

#include <csignal>
#include <functional>

namespace tdl::runtime {

/// While this lives, a fatal signal first removes a folder or stops a group of processes.
class SignalCleanup {
 public:
  struct Leftover {
    const char* folder = nullptr;
    pid_t process_group = 0;  // whose leader is a child of this process
  };

  /// No signal takes effect between `create` and the record of what it made.
  explicit SignalCleanup(const std::function<Leftover()>& create);
  SignalCleanup(const SignalCleanup&) = delete;
  SignalCleanup& operator=(const SignalCleanup&) = delete;
  ~SignalCleanup();

  /// For a signal handler: removes every leftover, and ends the process by `signal`.
  [[noreturn]] static void end_process(int signal);

 private:
  Leftover leftover_;
  pid_t owner_;  // a forked child leaves its parent's alone
  SignalCleanup* older_ = nullptr;
};

/// While this lives, a fatal signal waits.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  sigset_t earlier_mask_{};
};

/// Removes a folder with all that it holds, and follows no link. A signal handler may call it.
void remove_folder(const char* path);

}  // namespace tdl::runtime
