#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/structure.h"

namespace tdl::runtime {

struct Point {
  double x;
  double y;
};

struct Series {
  std::string name;
  /// The unbroken stretches between the points that cannot be drawn. On a log scale, y is the logarithm.
  std::vector<std::vector<Point>> runs;
};

/// What `plot` draws. Its texts hold no control characters.
struct Chart {
  std::string title;
  std::vector<Series> series;
  bool has_legend = false;
  bool is_log_y = false;
};

/// Throws an Error unless `y` is made of vectors, each as long as `x`.
Chart make_chart(const Tree& y, const std::optional<Tensor>& x, const std::string& title, bool is_log_y);

struct Tick {
  double value;
  std::string label;
};

struct Axis {
  double low;
  double high;
  std::vector<Tick> ticks;

  /// From 0 at `low` to 1 at `high`. Halving first keeps the widest ranges finite.
  double fraction(double value) const { return (value / 2 - low / 2) / (high / 2 - low / 2); }
};

/// These cover the data, with about `tick_count` ticks at round values.
Axis x_axis(const Chart& chart, int tick_count);
Axis y_axis(const Chart& chart, int tick_count);

std::string draw_svg(const Chart& chart);
std::string draw_text(const Chart& chart, std::size_t width, bool colour);

}  // namespace tdl::runtime
