#include <cmath>
#include <numeric>

#include "runtime/effects.h"
#include "runtime/format.h"
#include "runtime/plot/chart.h"
#include "runtime/progress.h"
#include "tests/unit/runtime/support.h"

namespace tdl::testing {
namespace {

using namespace runtime;
using enum ElementType;

Tensor counting(ElementType element, const std::vector<std::int64_t>& shape) {
  std::vector<double> values(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), 0);
  return tensor(element, shape, values);
}

std::string labels(const Axis& axis) {
  std::string text;
  for (const Tick& tick : axis.ticks) text += tick.label + " ";
  return text;
}

TEST(Format, AVectorIsALiteral) {
  EXPECT_EQ(format_tensor(floats({1, 0.1, -2.25, 1e-4, 1e-7, 1e20, NAN})),
            "[1.0, 0.1, -2.25, 0.0001, 1.0e-07, 1.0e+20, nan]");
  EXPECT_EQ(format_tensor(tensor(f64, {1}, {1.0 / 3})), "[0.33333333]");
  EXPECT_EQ(format_tensor(tensor(f64, {}, {1.0 / 3})), "0.3333333333333333");
}

TEST(Format, AlignsWrapsAndElides) {
  EXPECT_EQ(format_tensor(tensor(f32, {2, 2}, {1, -20.5, 0.125, 4})),
            "[[  1.0  , -20.5  ],\n [  0.125,   4.0  ]]");
  EXPECT_EQ(format_tensor(counting(i64, {2, 1, 2})), "[[[0, 1]],\n\n [[2, 3]]]");
  EXPECT_EQ(format_tensor(counting(i64, {12}), 26), "[ 0,  1,  2,  3,  4,  5,\n  6,  7,  8,  9, 10, 11]");
  EXPECT_EQ(format_tensor(counting(i64, {2000})), "[0, 1, 2, ..., 1997, 1998, 1999]");
  EXPECT_EQ(format_tensor(counting(i64, {1001, 1})),
            "[[   0],\n [   1],\n [   2],\n ...,\n [ 998],\n [ 999],\n [1000]]");
}

TEST(Format, AStructIsATree) {
  Structure model = record("Model", {"layer", "scale"});
  model.children[0] = record("Linear", {"weight"});
  EXPECT_EQ(format_typed("Model", {model, {counting(i32, {2, 2}), tensor(f32, {}, {2})}}, 80),
            "Model\n"
            "├─ layer: Linear\n"
            "│  └─ weight: i32[2, 2] =\n"
            "│     [[0, 1],\n"
            "│      [2, 3]]\n"
            "└─ scale: f32 = 2.0");
}

TEST(Progress, ShowsCountRateAndTimeLeft) {
  EXPECT_EQ(progress_text(50, 100, 100, 40), "████░░░░   50/100  2.0 s each  1:40 left");
  EXPECT_TRUE(contains(progress_text(30, 100, 2, 80), " 30/100  15.0/s  0:05 left"));
  EXPECT_EQ(display_width(progress_text(30, 100, 2, 10)), 10);
}

TEST(Progress, MakesWayForPrintAndIsSilentInAPipe) {
  for (const bool is_terminal : {false, true}) {
    std::string screen;
    const Output output{[&](std::string_view text) { screen += text; }, is_terminal};
    const EffectHandler perform = make_effect_handler(output, output);
    perform({Effect::Kind::progress_begin, {{}}}, std::vector{tensor(i64, {}, {3})});
    perform({Effect::Kind::print, {{Structure::Kind::text, "hello"}}}, {});
    perform({Effect::Kind::progress_end}, {});
    EXPECT_TRUE(is_terminal ? contains(screen, "0/3\033[K\r\033[Khello\n\r░") && screen.ends_with("\r\033[K")
                            : screen == "hello\n")
        << screen;
  }
}

TEST(Plot, TicksAreRound) {
  const auto y_labels = [](const std::vector<double>& values, bool is_log) {
    return labels(y_axis(make_chart({{}, {tensor(f64, {std::ssize(values)}, values)}}, {}, "", is_log), 5));
  };
  EXPECT_EQ(y_labels({0.31, 0.52}, false), "0.30 0.35 0.40 0.45 0.50 0.55 ");
  EXPECT_EQ(y_labels({-3, 940}, false), "-200 0 200 400 600 800 1000 ");
  EXPECT_EQ(y_labels({2, 0.003, -1}, true), "0.001 0.01 0.1 1 10 ");
  EXPECT_EQ(y_labels({0.3, 4}, true), "0.2 0.5 1 2 5 ");
}

TEST(Plot, DrawsAnyNumbers) {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{{},
                                                                            {0},
                                                                            {5, 5},
                                                                            {NAN, INFINITY},
                                                                            {-1.7e308, 1.7e308},
                                                                            {1.7e308},
                                                                            {5e-324, 1e-323},
                                                                            {1, 1 + 1e-15},
                                                                            {1, 1 + 0x1p-52}}) {
    for (const bool is_log : {false, true}) {
      const Tensor data = tensor(f64, {std::ssize(values)}, values);
      const Chart chart = make_chart({{}, {data}}, data, "", is_log);
      const std::string drawn = draw_svg(chart) + draw_text(chart, 80, false);
      EXPECT_FALSE(contains(drawn, "nan") || contains(drawn, "inf")) << drawn;
    }
  }
}

TEST(Plot, EscapesTextBreaksAtNanAndHasALegend) {
  const Chart chart = make_chart({record("", {"a<b", "c"}), {floats({1, 2, NAN, 3}), floats({4})}}, {},
                                 "</svg> & \033[2J", false);
  EXPECT_EQ(chart.series[0].runs.size(), 2);
  EXPECT_TRUE(contains(draw_svg(chart), ">&lt;/svg&gt; &amp;  [2J</text>"));
  EXPECT_TRUE(contains(draw_svg(chart), ">a&lt;b</text>"));
  EXPECT_TRUE(contains(draw_text(chart, 80, false), "** a<b  oo c"));
  EXPECT_FALSE(contains(draw_text(chart, 80, false), "\033"));
  EXPECT_TRUE(contains(error_of([] { make_chart({{}, {floats({1, 2})}}, floats({1}), "", false); }),
                       "2 values in y, but 1 in x"));
}

}  // namespace
}  // namespace tdl::testing
