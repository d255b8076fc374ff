#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/unicode.h"
#include "runtime/format.h"
#include "runtime/plot/chart.h"

namespace tdl::runtime {
namespace {

// Okabe and Ito's colours, which stay distinct for colour-blind readers.
constexpr std::array colours{"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"};
constexpr double area_width = 560;
constexpr double area_height = 320;
constexpr double character_width = 7.5;
constexpr double line_height = 20;
constexpr std::size_t most_marked_points = 30;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char byte : printable(text)) {
    switch (byte) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      default: result += byte;
    }
  }
  return result;
}

double text_width(std::string_view text) {
  return character_width * static_cast<double>(display_width(text));
}

std::string label(double x, double y, std::string_view anchor, std::string_view text, int size = 13) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" font-size=\"{}\">{}</text>\n", x, y,
                     anchor, size, escaped(text));
}

std::string line(Point from, Point to, std::string_view style) {
  return fmt::format("<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" {}/>\n", from.x, from.y,
                     to.x, to.y, style);
}

std::string stroke(std::size_t series) {
  return fmt::format(R"(stroke="{}" stroke-width="1.8"{})", colours[series % colours.size()],
                     series / colours.size() % 2 == 1 ? R"( stroke-dasharray="6 3")" : "");
}

/// The plotting area, in pixels.
struct Frame {
  Axis x;
  Axis y;
  double left;
  double top;

  Point place(Point point) const {
    return {left + area_width * x.fraction(point.x), top + area_height * (1 - y.fraction(point.y))};
  }
};

std::string draw_axes(const Frame& frame) {
  constexpr std::string_view grid = R"(stroke="#e3e3e3")";
  constexpr std::string_view ink = R"(stroke="#444")";
  const double bottom = frame.top + area_height;
  const double right = frame.left + area_width;
  std::string svg;
  for (const Tick& tick : frame.x.ticks) {
    const double x = frame.place({tick.value, 0}).x;
    svg += line({x, frame.top}, {x, bottom}, grid) + line({x, bottom}, {x, bottom + 5}, ink) +
           label(x, bottom + line_height, "middle", tick.label);
  }
  for (const Tick& tick : frame.y.ticks) {
    const double y = frame.place({0, tick.value}).y;
    svg += line({frame.left, y}, {right, y}, grid) + line({frame.left - 5, y}, {frame.left, y}, ink) +
           label(frame.left - 9, y + 4.5, "end", tick.label);
  }
  return svg + line({frame.left, frame.top}, {frame.left, bottom}, ink) +
         line({frame.left, bottom}, {right, bottom}, ink);
}

std::string draw_run(const Frame& frame, const std::vector<Point>& run, std::size_t series) {
  std::string points;
  std::string marks;
  for (const Point& point : run) {
    const auto [x, y] = frame.place(point);
    points += fmt::format("{}{:.1f},{:.1f}", points.empty() ? "" : " ", x, y);
    if (run.size() <= most_marked_points) {
      marks += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2.5\" fill=\"{}\"/>\n", x, y,
                           colours[series % colours.size()]);
    }
  }
  return fmt::format("<polyline fill=\"none\" stroke-linejoin=\"round\" {} points=\"{}\"/>\n", stroke(series),
                     points) +
         marks;
}

}  // namespace

std::string draw_svg(const Chart& chart) {
  Frame frame{x_axis(chart, 8), y_axis(chart, 7), 0, chart.title.empty() ? 20.0 : 46.0};
  for (const Tick& tick : frame.y.ticks) frame.left = std::max(frame.left, text_width(tick.label) + 24);
  const double right = frame.left + area_width;
  double width = std::max(right + 36, text_width(chart.title) * 1.3);
  double height = frame.top + area_height + 36;

  std::string body = draw_axes(frame);
  for (std::size_t k = 0; k < chart.series.size(); ++k) {
    for (const std::vector<Point>& run : chart.series[k].runs) body += draw_run(frame, run, k);
    if (!chart.has_legend) continue;
    const double y = frame.top + 10 + line_height * static_cast<double>(k);
    body += line({right + 16, y}, {right + 40, y}, stroke(k)) +
            label(right + 46, y + 4.5, "start", chart.series[k].name);
    width = std::max(width, right + 60 + text_width(chart.series[k].name));
    height = std::max(height, y + line_height);
  }
  if (!chart.title.empty()) body += label(width / 2, 28, "middle", chart.title, 16);
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" viewBox=\"0 0 {0:.0f} "
      "{1:.0f}\" "
      "font-family=\"sans-serif\" fill=\"#222\">\n<rect width=\"{0:.0f}\" height=\"{1:.0f}\" "
      "fill=\"white\"/>\n{2}</svg>\n",
      width, height, body);
}

}  // namespace tdl::runtime
