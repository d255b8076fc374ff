#include "runtime/plot/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/diagnostic.h"
#include "runtime/format.h"

namespace tdl::runtime {
namespace {

constexpr double largest = std::numeric_limits<double>::max();

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  return text;
}

std::pair<double, double> extent(const Chart& chart, double Point::* coordinate) {
  double low = largest;
  double high = -largest;
  for (const Series& series : chart.series) {
    for (const std::vector<Point>& run : series.runs) {
      for (const Point& point : run) {
        low = std::min(low, point.*coordinate);
        high = std::max(high, point.*coordinate);
      }
    }
  }
  if (low > high) return {0, 1};
  if (high - low > std::max(std::abs(high) * 1e-12, 1e-300)) return {low, high};
  const double margin = std::abs(low) < 1e-290 ? 1 : std::abs(low) / 10;
  return {std::max(low - margin, -largest), std::min(high + margin, largest)};
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double multiple : {1, 2, 5}) {
    if (multiple * power >= least * (1 - 1e-9)) return multiple * power;
  }
  return 10 * power;
}

/// Widened to whole steps, each of which has a tick.
Axis linear_axis(double low, double high, int tick_count, double least_step = 0) {
  const double resolution = std::max(std::abs(high) * 1e-14, 1e-300);
  const double step = round_step(std::max({high / tick_count - low / tick_count, least_step, resolution}));
  const double first = std::floor(low / step + 1e-9);
  const double last = std::ceil(high / step - 1e-9);
  Axis axis{std::max(first * step, -largest), std::min(last * step, largest), {}};
  const double size = std::max({std::abs(axis.low), std::abs(axis.high), step});
  const int step_exponent = static_cast<int>(std::floor(std::log10(step) + 1e-9));
  const int size_exponent = static_cast<int>(std::floor(std::log10(size) + 1e-9));
  for (int k = 0; k <= last - first; ++k) {
    const double value = (first + k) * step + 0.0;  // never -0
    if (!std::isfinite(value)) continue;
    const bool is_plain = size < 1e7 && size >= 1e-3;
    axis.ticks.push_back({value, is_plain
                                     ? fmt::format("{:.{}f}", value, std::max(-step_exponent, 0))
                                     : fmt::format("{:.{}g}", value, size_exponent - step_exponent + 1)});
  }
  return axis;
}

/// `low` and `high` are logarithms.
Axis log_axis(double low, double high, int tick_count) {
  if (high - low >= 2) {
    Axis axis = linear_axis(low, high, tick_count, 1);
    for (Tick& tick : axis.ticks) {
      tick.label = std::abs(tick.value) < 4 ? fmt::format("{:g}", std::pow(10, tick.value))
                                            : fmt::format("1e{}", tick.value);
    }
    return axis;
  }
  Axis axis{low, high, {}};
  if (high - low < 1) {
    for (const Tick& tick :
         linear_axis(std::pow(10, low), std::min(std::pow(10, high), largest), tick_count).ticks) {
      if (tick.value > 0) axis.ticks.push_back({std::log10(tick.value), tick.label});
    }
  } else {
    for (int exponent = static_cast<int>(std::floor(low)); exponent <= high + 1; ++exponent) {
      for (const double multiple : {1, 2, 5}) {
        if (!axis.ticks.empty() && axis.ticks.back().value >= high) break;
        const double position = exponent + std::log10(multiple);
        if (position <= low) axis.ticks.clear();
        axis.ticks.push_back({position, fmt::format("{:g}", multiple * std::pow(10, exponent))});
      }
    }
  }
  for (const Tick& tick : axis.ticks) {
    axis.low = std::min(axis.low, tick.value);
    axis.high = std::max(axis.high, tick.value);
  }
  return axis;
}

Series make_series(const std::string& name, const Tensor& y, const std::optional<Tensor>& x, bool is_log_y) {
  Series series{printable(name), {}};
  bool is_broken = true;
  for (std::int64_t k = 0; k < y.shape[0]; ++k) {
    const double height = y.get(k).as_float();
    const Point point{x ? x->get(k).as_float() : static_cast<double>(k),
                      is_log_y ? std::log10(height) : height};
    const bool can_draw = std::isfinite(point.x) && std::isfinite(point.y);
    if (can_draw && is_broken) series.runs.emplace_back();
    if (can_draw) series.runs.back().push_back(point);
    is_broken = !can_draw;
  }
  return series;
}

}  // namespace

Chart make_chart(const Tree& y, const std::optional<Tensor>& x, const std::string& title, bool is_log_y) {
  if (x && x->shape.size() != 1) throw Error(fmt::format("plot needs a vector for x, not {}", type_text(*x)));
  Chart chart{printable(title), {}, y.structure.kind != Structure::Kind::leaf, is_log_y};
  const std::vector<std::string> names = y.structure.leaf_paths();
  for (std::size_t k = 0; k < names.size(); ++k) {
    const Tensor& leaf = y.leaves[k];
    const std::string name = chart.has_legend ? "y." + names[k] : "y";
    if (leaf.shape.size() != 1)
      throw Error(fmt::format("plot draws vectors, but {} is {}", name, type_text(leaf)));
    if (x && x->shape != leaf.shape) {
      throw Error(fmt::format("plot has {} values in {}, but {} in x", leaf.shape[0], name, x->shape[0]));
    }
    chart.series.push_back(make_series(names[k], leaf, x, is_log_y));
  }
  return chart;
}

Axis x_axis(const Chart& chart, int tick_count) {
  const auto [low, high] = extent(chart, &Point::x);
  bool is_whole = true;
  for (const Series& series : chart.series) {
    for (const std::vector<Point>& run : series.runs) {
      is_whole =
          is_whole && std::ranges::all_of(run, [](Point point) { return point.x == std::floor(point.x); });
    }
  }
  return linear_axis(low, high, tick_count, is_whole ? 1 : 0);
}

Axis y_axis(const Chart& chart, int tick_count) {
  const auto [low, high] = extent(chart, &Point::y);
  return chart.is_log_y ? log_axis(low, high, tick_count) : linear_axis(low, high, tick_count);
}

}  // namespace tdl::runtime
