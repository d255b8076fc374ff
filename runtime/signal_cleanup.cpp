#include "runtime/signal_cleanup.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string_view>

namespace tdl::runtime {
namespace {

using Handler = void (*)(int);

constexpr std::array fatal_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

// A signal handler has no other way to reach these.
SignalCleanup* newest = nullptr;
std::atomic<pid_t> lock_holder = 0;  // a process, so that a child forked meanwhile does not wait for ever

void pause_a_millisecond() { poll(nullptr, 0, 1); }

sigset_t fatal_set() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : fatal_signals) sigaddset(&set, signal);
  return set;
}

/// Returns the thread's earlier mask. With the signals blocked, no handler can wait for its own thread.
sigset_t lock() {
  const sigset_t fatal = fatal_set();
  sigset_t earlier;
  pthread_sigmask(SIG_BLOCK, &fatal, &earlier);
  for (const pid_t self = getpid(); lock_holder.exchange(self) == self;) pause_a_millisecond();
  return earlier;
}

void replace_handlers(Handler old_handler, Handler new_handler) {
  for (const int signal : fatal_signals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != old_handler) continue;
    action.sa_handler = new_handler;
    action.sa_mask = fatal_set();
    action.sa_flags = 0;
    sigaction(signal, &action, nullptr);
  }
}

/// A C compiler is given a moment to remove its own temporary files.
void stop_group(pid_t leader) {
  constexpr int most_milliseconds = 500;
  kill(-leader, SIGTERM);
  for (int waited = 0; waited < most_milliseconds && kill(-leader, 0) == 0; ++waited) {
    waitpid(leader, nullptr, WNOHANG);
    pause_a_millisecond();
  }
  kill(-leader, SIGKILL);
}

void remove_entry(int parent, const char* name) {
  constexpr int most_passes = 8;  // another thread may still be adding files
  if (unlinkat(parent, name, 0) == 0) return;
  for (int pass = 0; pass < most_passes && unlinkat(parent, name, AT_REMOVEDIR) != 0; ++pass) {
    if (errno != ENOTEMPTY && errno != EEXIST) return;
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) return;
    alignas(dirent64) std::array<char, 512> entries{};  // `readdir` would allocate
    for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
      for (ssize_t offset = 0; offset < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + offset);
        if (const std::string_view child = entry->d_name; child != "." && child != "..")
          remove_entry(folder, entry->d_name);
        offset += entry->d_reclen;
      }
    }
    close(folder);
  }
}

}  // namespace

HeldSignals::HeldSignals() : earlier_mask_(lock()) {}

HeldSignals::~HeldSignals() {
  lock_holder = 0;
  pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

SignalCleanup::SignalCleanup(const std::function<Leftover()>& create) : owner_(getpid()) {
  const HeldSignals held;
  replace_handlers(SIG_DFL, end_process);
  try {
    leftover_ = create();
  } catch (...) {
    if (newest == nullptr) replace_handlers(end_process, SIG_DFL);
    throw;
  }
  older_ = newest;
  newest = this;
}

SignalCleanup::~SignalCleanup() {
  const HeldSignals held;
  SignalCleanup** link = &newest;
  while (*link != this) link = &(*link)->older_;
  *link = older_;
  if (newest == nullptr) replace_handlers(end_process, SIG_DFL);
}

void SignalCleanup::end_process(int signal) {
  lock();  // for good, so that no other thread makes more, or reports that its folder has gone
  for (const SignalCleanup* each = newest; each != nullptr; each = each->older_) {
    if (each->owner_ != getpid()) continue;
    if (each->leftover_.process_group != 0) stop_group(each->leftover_.process_group);
    if (each->leftover_.folder != nullptr) remove_folder(each->leftover_.folder);
  }
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  _exit(128 + signal);  // the first process of a container is not ended by a signal that it does not handle
}

void remove_folder(const char* path) { remove_entry(AT_FDCWD, path); }

}  // namespace tdl::runtime
