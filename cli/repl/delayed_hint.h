#pragma once
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace tdl::cli {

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
