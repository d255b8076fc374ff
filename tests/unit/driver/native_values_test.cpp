// Native results, at sizes large and odd enough to reach roots, ragged tiles, packed panels and threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/unit/driver/accuracy.h"
#include "tests/unit/driver/native_support.h"

namespace tdl::driver {
namespace {

class NativeCode : public testing::TestWithParam<SizedProgram> {};

TEST_P(NativeCode, AgreesWithTheInterpreter) {
  const SizedProgram& program = GetParam();
  const ir::Function fixed = program.fixed();
  const std::vector<Tensor> expected = run_on("interp", fixed, random_arguments(fixed, {}));
  for (const bool is_fixed : {true, false}) {
    const ir::Function function = is_fixed ? fixed : program.symbolic();
    const auto actual = run_on("llvm -threads=2", function, random_arguments(function, program.sizes));
    SCOPED_TRACE(is_fixed ? "fixed sizes" : "symbolic sizes");
    expect_close(actual, expected, 1e-5);
  }
}

/// `expression` of the parameters `p`, and its gradients for a cotangent that differs from place to place.
std::string with_gradients(const std::string& parameters, const std::string& p,
                           const std::string& expression) {
  return "def f(" + parameters + ") {\n  def g(p) { " + expression + " }\n  let y = g(" + p + ")\n" +
         "  (y, grad(|p| sum(g(p) * y))(" + p + "))\n}";
}

std::string convolution(const std::string& parameters, const std::string& options) {
  return with_gradients(parameters, "(x, w)", "nn.conv2d(*p, " + options + ")");
}

const SizedProgram programs[] = {
    {"products_of_all_transpositions", {{"M", 67}, {"K", 45}, {"N", 83}}, R"(
      def f(a: f32[M, K], at: f32[K, M], b: f32[K, N], bt: f32[N, K]) {
          (a @ b, transpose(at) @ b, a @ transpose(bt), transpose(at) @ transpose(bt))
      })"},
    {"long_product", {{"M", 13}, {"K", 4099}, {"N", 19}}, "def f(a: f64[M, K], b: f64[K, N]) { a @ b }"},
    {"wide_product_with_epilogue",
     {{"M", 15}, {"K", 67}, {"N", 1031}},
     "def f(a: f32[M, K], b: f32[K, N], c: f32[N]) { nn.relu(a @ b + c) }"},
    {"product_packed_by_panels", {{"M", 12}}, R"(
      def f(a: f64[M, 333], b: f64[333, 611], c: f64[611]) { a @ sin(b) + c })"},
    {"skinny_products", {{"M", 301}, {"K", 203}}, R"(
      def f(a: f32[M, K], u: f32[M], v: f32[K], thin: f32[K, 3]) { (a @ v, u @ a, a @ thin) })"},
    {"streamed_product", {{"B", 2}, {"M", 3}}, R"(
      def f(a: f64[B, M, 131], b: f64[131, 1013], c: f64[1013]) { tanh(a @ b + c) })"},
    {"one_row_of_any_batch", {{"M", 1}, {"K", 93}, {"N", 71}}, R"(
      def f(a: f32[M, K], b: f32[K, N], bt: f32[N, K]) { (a @ b, nn.linear(a, bt)) })"},
    {"batched_product",
     {{"B", 3}, {"M", 37}, {"K", 29}, {"N", 43}},
     with_gradients("a: f32[B, M, K], b: f32[B, K, N]", "(a, b)", "p[0] @ p[1]")},
    {"transpose", {{"M", 261}, {"N", 387}}, "def f(a: f32[M, N], b: f32[N, M]) { transpose(a) + b }"},
    {"convolution",
     {{"B", 2}, {"C", 5}, {"H", 11}, {"W", 19}, {"K", 17}},
     convolution("x: f32[B, C, H, W], w: f32[K, C, 3, 3]", "padding=1")},
    {"strided_dilated_convolution",
     {{"B", 2}, {"C", 5}, {"H", 15}, {"W", 38}, {"K", 9}},
     convolution("x: f32[B, C, H, W], w: f32[K, C, 3, 3]", "stride=2, padding=2, dilation=(1, 2)")},
    {"convolution_of_small_images",
     {{"B", 3}, {"C", 33}, {"H", 5}, {"W", 3}, {"K", 35}},
     convolution("x: f32[B, C, H, W], w: f32[K, C, 3, 3]", "padding=1")},
    {"convolution_in_phases",
     {{"B", 1}, {"H", 20}, {"W", 97}, {"K", 7}},
     convolution("x: f32[B, 3, H, W], w: f32[K, 3, 5, 7]", "stride=(2, 3), padding=3")},
    {"strided_and_reversed_reads", {{"M", 5}, {"N", 77}}, R"(
      def f(x: f32[M, 2 * N - 1], y: f32[M, N]) {
          (x[:, ::2] * flip(y, 1), [if j > i { x[i, 2 * j - 1] - y[i, N - j] } else { 1 } for i in 0..M, j in 0..N])
      })"},
    {"histogram_and_its_total", {{"N", 70001}}, R"(
      def f(start: f64[16], at: i64[N], w: f64[N]) {
          var (bins, total) = (start, start[0])
          for i in 0..N { bins[at[i]] += w[i]; total += w[i] * f64(at[i]) }
          (bins, total)
      })"},
    {"many_filters_on_a_small_image",
     {{"C", 7}, {"K", 53}},
     convolution("x: f32[2, C, 5, 3], w: f32[K, C, 3, 2]", "padding=1")},
    {"depthwise_convolution",
     {{"B", 2}, {"H", 17}, {"W", 35}},
     convolution("x: f32[B, 18, H, W], w: f32[18, 1, 3, 3]", "padding=1, groups=18")},
    {"pooling",
     {{"B", 2}, {"C", 9}, {"H", 31}, {"W", 45}},
     with_gradients("x: f32[B, C, H, W]", "x",
                    "nn.max_pool2d(p, 3, stride=2, padding=1) + nn.avg_pool2d(p, 3, stride=2, padding=1)")},
    {"causal_attention",
     {{"H", 2}, {"N", 101}, {"D", 19}},
     with_gradients("q: f32[H, N, D], k: f32[H, N, D], v: f32[H, N, D]", "(q, k, v)",
                    "nn.attention(*p, causal=true)")},
    {"layer_norm",
     {{"N", 211}, {"D", 173}},
     with_gradients("x: f32[N, D], w: f32[D], b: f32[D]", "(x, w, b)", "nn.gelu(nn.layer_norm(*p))")},
    {"leading_softmax",
     {{"M", 131}, {"N", 277}},
     with_gradients("x: f64[M, N]", "x", "nn.softmax(p, axis=0)")},
    {"lstm", {{"H", 19}, {"D", 13}, {"L", 9}, {"B", 7}}, R"(
      def f(wx: f32[4 * H, D], wh: f32[4 * H, H], bias: f32[4 * H], x: f32[L, B, D]) {
          def loss(wx, wh, bias) {
              var h = zeros((B, H))
              var c = zeros((B, H))
              var total = 0
              for t in 0..L {
                  let (i, keep, g, o) = split(x[t] @ transpose(wx) + h @ transpose(wh) + bias, 4, axis=1)
                  c = sigmoid(keep) * c + sigmoid(i) * tanh(g)
                  h = sigmoid(o) * tanh(c)
                  total += sum(h ** 2)
              }
              total
          }
          value_and_grad(loss, wrt=(0, 1, 2))(wx, wh, bias)
      })"},
    {"recurrence_of_one_sample", {{"H", 43}, {"D", 37}, {"L", 9}}, R"(
      def f(wx: f64[H, D], wh: f64[H, H], x: f64[L, D]) {
          def loss(wx, wh) {
              var h = f64(zeros((H,)))
              for t in 0..L { h = tanh((wx @ x[t] + wh @ h) / 8) + wx @ x[L - 1 - t] * h }
              sum(h ** 2)
          }
          value_and_grad(loss, wrt=(0, 1))(wx, wh)
      })"},
    {"embedding",
     {{"V", 23}, {"D", 75}, {"N", 1501}},
     with_gradients("x: f32[V, D], at: i64[N]", "x", "p[at]")},
    {"stencil",
     {{"M", 203}, {"N", 197}},
     with_gradients("x: f32[M + 2, N + 2]", "x",
                    "p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * p[1:-1, 1:-1]")},
    {"pairwise_distances",
     {{"M", 89}, {"N", 107}, {"D", 21}},
     with_gradients("a: f32[M, D], b: f32[N, D]", "(a, b)",
                    "sqrt(sum((p[0][:, none] - p[1]) ** 2, axis=2))")},
    {"roi_align", {{"C", 37}, {"H", 13}, {"W", 15}, {"R", 11}}, R"(
      def f(x: f32[2, C, H, W], u: f32[R, 5], dy: f32[R, C, 3, 3]) {
          let rois = floor(u * [1.0, 9.0, 9.0, 9.0, 9.0] + [1.0, 6.0, 6.0, 24.0, 24.0])
          vjp(|v| vision.roi_align(v, rois, 3, spatial_scale=0.5, sampling_ratio=2), x, dy)
      })"},
};
INSTANTIATE_TEST_SUITE_P(, NativeCode, testing::ValuesIn(programs), testing::PrintToStringParamName());

// Each 1 is half a unit in the last place of the first term, so one running sum would lose them all.
TEST(NativeProduct, SumsInBlocks) {
  const ir::Function function = function_of(R"(
    def f(x: f32[1000, 32]) {
        let first_is_large = [f32(if k == 0 { 2 ** 24 } else { 1 }) for i in 0..24, k in 0..1000]
        min(first_is_large @ where(isnan(x), x, 1)) - 2 ** 24
    })");
  EXPECT_GT(run_on("llvm", function, random_arguments(function, {}))[0].get(0).as_float(), 700);
}

class NativeSum : public testing::TestWithParam<SizedProgram> {};

TEST_P(NativeSum, HasTheSameBitsOnAnyNumberOfThreads) {
  for (const ir::Function& function : {GetParam().fixed(), GetParam().symbolic()}) {
    ASSERT_TRUE(kernel_for("llvm", function).uses_threads);
    const std::vector<Tensor> arguments = random_arguments(function, GetParam().sizes);
    const std::vector<Tensor> expected = run_on("llvm -threads=1", function, arguments);
    for (const char* target : {"llvm -threads=2", "llvm -threads=3"}) {
      const std::vector<Tensor> actual = run_on(target, function, arguments);
      for (std::size_t k = 0; k < expected.size(); ++k) {
        EXPECT_EQ(std::memcmp(actual[k].data.get(), expected[k].data.get(), expected[k].bytes()), 0)
            << "result " << k << " for " << target << ", of " << arguments.size() << " arguments";
      }
    }
  }
}

const SizedProgram sums[] = {
    {"whole_tensor", {{"M", 1009}, {"N", 1013}}, "def f(x: f32[M, N]) { sum(x) }"},
    {"leading_axis", {{"M", 30011}, {"N", 37}}, "def f(x: f32[M, N]) { sum(x, axis=0) }"},
    {"layer_norm_gradient", {{"N", 1009}, {"D", 301}}, R"(
      def f(x: f32[N, D], w: f32[D], b: f32[D], dy: f32[N, D]) { vjp(|p| nn.layer_norm(*p), (x, w, b), dy) })"},
    {"long_product", {{"M", 13}, {"K", 30011}, {"N", 19}}, "def f(a: f32[M, K], b: f32[K, N]) { a @ b }"},
    {"streamed_product", {{"M", 2}, {"K", 613}, {"N", 1009}}, "def f(a: f32[M, K], b: f32[K, N]) { a @ b }"},
    {"convolution_of_one_image",
     {{"B", 1}, {"C", 19}, {"H", 41}, {"K", 23}},
     convolution("x: f32[B, C, H, H], w: f32[K, C, 3, 3]", "padding=1")},
    {"scatter_of_rows", {{"N", 10007}, {"D", 131}}, R"(
      def f(x: f32[16, D], at: i64[N], dy: f32[N, D]) { vjp(|x| x[at], x, dy) })"},
    {"scatter_of_elements", {{"N", 1000003}}, R"(
      def f(x: f32[16], at: i64[N], dy: f32[N]) { vjp(|x| x[at], x, dy) })"},
};
INSTANTIATE_TEST_SUITE_P(, NativeSum, testing::ValuesIn(sums), testing::PrintToStringParamName());

}  // namespace
}  // namespace tdl::driver
