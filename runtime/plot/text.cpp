#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "runtime/format.h"
#include "runtime/plot/chart.h"

namespace tdl::runtime {
namespace {

constexpr int rows = 16;
constexpr int fewest_columns = 20;
constexpr int most_columns = 100;
constexpr std::array colours{34, 31, 32, 35, 33, 36};
constexpr std::array markers{"*", "o", "+", "x", "#", "@", "%", "="};

/// A grid of Braille characters, each 2 dots wide and 4 high.
class Canvas {
 public:
  Canvas(int columns, const Axis& x, const Axis& y)
      : columns_(columns), x_(x), y_(y), cells_(static_cast<std::size_t>(columns) * rows) {}

  struct Cell {
    unsigned dots = 0;
    std::size_t series = 0;
  };

  int dot_column(double x) const { return dot(x_.fraction(x), columns_ * 2); }
  int dot_row(double y) const { return dot(1 - y_.fraction(y), rows * 4); }
  const Cell& at(int row, int column) const { return cells_[row * columns_ + column]; }

  void draw_line(Point from, Point to, std::size_t series) {
    const int column = dot_column(from.x);
    const int row = dot_row(from.y);
    const int across = dot_column(to.x) - column;
    const int down = dot_row(to.y) - row;
    const int steps = std::max({std::abs(across), std::abs(down), 1});
    for (int k = 0; k <= steps; ++k) {
      const double along = static_cast<double>(k) / steps;
      set(column + static_cast<int>(std::lround(along * across)),
          row + static_cast<int>(std::lround(along * down)), series);
    }
  }

 private:
  static int dot(double fraction, int count) {
    return static_cast<int>(std::lround(std::clamp(fraction, 0.0, 1.0) * (count - 1)));
  }

  void set(int column, int row, std::size_t series) {
    constexpr std::array<std::array<unsigned, 2>, 4> bits{
        {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}};
    Cell& cell = cells_[row / 4 * columns_ + column / 2];
    cell = {cell.dots | bits[row % 4][column % 2], series};
  }

  int columns_;
  const Axis& x_;
  const Axis& y_;
  std::vector<Cell> cells_;
};

/// Tells the series apart by colour or, without it, by a marker in place of the dots.
struct Pen {
  bool has_colour;
  bool has_markers;

  std::string draw(Canvas::Cell cell) const {
    if (cell.dots == 0) return " ";
    const std::string glyph = has_markers ? markers[cell.series % markers.size()]
                                          : std::string{'\xE2', static_cast<char>(0xA0U | cell.dots >> 6U),
                                                        static_cast<char>(0x80U | (cell.dots & 0x3FU))};
    return has_colour ? fmt::format("\033[{}m{}\033[0m", colours[cell.series % colours.size()], glyph)
                      : glyph;
  }
};

std::string draw_x_axis(const Canvas& canvas, const Axis& axis, int columns, std::size_t margin) {
  std::vector<std::string_view> rule(columns, "─");
  std::string labels;
  for (const Tick& tick : axis.ticks) {
    const int column = canvas.dot_column(tick.value) / 2;
    rule[column] = "┬";
    const std::size_t centre = margin + 2 + column;
    const std::size_t start = centre - std::min(centre, tick.label.size() / 2);
    if (labels.empty() || start > labels.size())
      labels += std::string(start - labels.size(), ' ') + tick.label;
  }
  std::string text = std::string(margin, ' ') + " └";
  for (const std::string_view piece : rule) text += piece;
  return text + "\n" + labels + "\n";
}

std::string draw_legend(const Chart& chart, Pen pen, std::size_t margin, std::size_t width) {
  constexpr unsigned dash = 0x12;
  std::string text;
  std::size_t column = 0;
  for (std::size_t k = 0; k < chart.series.size(); ++k) {
    const std::size_t length = 5 + display_width(chart.series[k].name);
    if (k == 0 || column + length > width) {
      text += (k == 0 ? "" : "\n") + std::string(margin, ' ');
      column = margin;
    }
    text += fmt::format("  {0}{0} {1}", pen.draw({dash, k}), chart.series[k].name);
    column += length;
  }
  return text + "\n";
}

}  // namespace

std::string draw_text(const Chart& chart, std::size_t width, bool colour) {
  const Axis y = y_axis(chart, 5);
  std::size_t margin = 0;
  for (const Tick& tick : y.ticks) margin = std::max(margin, tick.label.size());
  const int columns =
      std::clamp(static_cast<int>(width) - static_cast<int>(margin) - 8, fewest_columns, most_columns);
  const Axis x = x_axis(chart, columns / 9);

  Canvas canvas(columns, x, y);
  for (std::size_t series = 0; series < chart.series.size(); ++series) {
    for (const std::vector<Point>& run : chart.series[series].runs) {
      for (std::size_t k = 0; k < run.size(); ++k) canvas.draw_line(run[k == 0 ? 0 : k - 1], run[k], series);
    }
  }
  std::vector<std::string> labels(rows);
  for (const Tick& tick : y.ticks) labels[canvas.dot_row(tick.value) / 4] = tick.label;

  const Pen pen{colour, chart.series.size() > (colour ? colours.size() : 1)};
  std::string text;
  const auto add_line = [&](const std::string& line) {
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  };
  if (!chart.title.empty())
    add_line(std::string(margin + 2, ' ') + fmt::format("{:^{}}", chart.title, columns));
  for (int row = 0; row < rows; ++row) {
    std::string line = fmt::format("{:>{}} {}", labels[row], margin, labels[row].empty() ? "│" : "┤");
    for (int column = 0; column < columns; ++column) line += pen.draw(canvas.at(row, column));
    add_line(line);
  }
  text += draw_x_axis(canvas, x, columns, margin);
  return chart.has_legend ? text + draw_legend(chart, pen, margin, width) : text;
}

}  // namespace tdl::runtime
