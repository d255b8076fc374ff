// What watches over an entry while it runs.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace tdl::cli {

/// From now on, Ctrl-C sets the flag that this returns and breaks off a read, instead of ending the process.
std::atomic<bool>& catch_interrupts();

/// Writes a line to standard error if it is still alive after a delay.
class DelayedHint {
 public:
  DelayedHint(std::chrono::milliseconds delay, std::string text);

 private:
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;  // last, so that it stops first
};

}  // namespace tdl::cli
