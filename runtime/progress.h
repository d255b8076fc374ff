#pragma once
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/terminal.h"

namespace tdl::runtime {

/// One line on a terminal for all the open `progress` loops. Anywhere else it writes nothing.
class ProgressLine {
 public:
  explicit ProgressLine(Output output) : output_(std::move(output)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  void begin(std::int64_t total);
  void step();
  void end();

  /// Other output goes between these two.
  void erase();
  void draw();

 private:
  using Clock = std::chrono::steady_clock;
  struct Loop {
    std::int64_t total;
    std::int64_t done;
    Clock::time_point start;
  };

  Output output_;
  std::vector<Loop> loops_;
  Clock::time_point last_drawn_;
  bool is_shown_ = false;
};

/// `████░░░░░░  40/100  12.5/s  0:05 left`, in at most `width` columns if the figures fit.
std::string progress_text(std::int64_t done, std::int64_t total, double seconds, std::size_t width);

}  // namespace tdl::runtime
