#include "runtime/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tdl::runtime {
namespace {

constexpr std::chrono::milliseconds redraw_interval{80};
constexpr std::size_t widest_bar = 30;

std::string clock_text(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::min(std::ceil(seconds), 1e15));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string rate_text(double rate) {
  if (rate < 1) return fmt::format("{:.1f} s each", 1 / rate);
  return fmt::format("{:.{}f}/s", rate, rate < 100 ? 1 : 0);
}

}  // namespace

std::string progress_text(std::int64_t done, std::int64_t total, double seconds, std::size_t width) {
  std::string figures = fmt::format("  {:{}}/{}", done, std::to_string(total).size(), total);
  if (done > 0 && seconds > 0) {
    const double rate = static_cast<double>(done) / seconds;
    figures +=
        fmt::format("  {}  {} left", rate_text(rate), clock_text(static_cast<double>(total - done) / rate));
  }
  const std::size_t length = std::min(widest_bar, width - std::min(width, figures.size()));
  const double fraction = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 1;
  std::string bar;
  for (std::size_t k = 0; k < length; ++k)
    bar += static_cast<double>(k) + 0.5 < fraction * static_cast<double>(length) ? "█" : "░";
  return bar + figures.substr(0, width);
}

void ProgressLine::begin(std::int64_t total) {
  loops_.push_back({std::max<std::int64_t>(total, 0), 0, Clock::now()});
  if (Clock::now() - last_drawn_ >= redraw_interval) draw();
}

void ProgressLine::step() {
  if (loops_.empty()) return;
  ++loops_.back().done;
  if (output_.is_terminal && Clock::now() - last_drawn_ >= redraw_interval) draw();
}

void ProgressLine::end() {
  if (!loops_.empty()) loops_.pop_back();
  if (loops_.empty()) erase();
}

void ProgressLine::erase() {
  if (is_shown_) output_.write("\r\033[K");
  is_shown_ = false;
}

void ProgressLine::draw() {
  if (!output_.is_terminal || loops_.empty()) return;
  last_drawn_ = Clock::now();
  const std::size_t width = output_.width - 1;  // a line that wrapped could not be erased
  std::string outer;
  for (std::size_t k = 0; k + 1 < loops_.size(); ++k)
    outer += fmt::format("{}/{} > ", loops_[k].done, loops_[k].total);
  outer.resize(std::min(outer.size(), width));
  const Loop& loop = loops_.back();
  const std::chrono::duration<double> elapsed = last_drawn_ - loop.start;
  output_.write("\r" + outer + progress_text(loop.done, loop.total, elapsed.count(), width - outer.size()) +
                "\033[K");
  is_shown_ = true;
}

}  // namespace tdl::runtime
