// Speed is guarded by what the compiler builds and allocates, never by the clock.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "backend/cpu/compile.h"
#include "driver/runnable.h"
#include "ir/analysis.h"
#include "runtime/kernel/kernel.h"
#include "tests/unit/driver/native_support.h"

namespace tdl::driver {
namespace {

using loops::Instruction;
using loops::Opcode;

const std::string haswell = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell";

std::int64_t count(const loops::Block& block, Opcode opcode) {
  std::int64_t total = 0;
  loops::walk(block, [&](const Instruction& instruction) { total += instruction.opcode == opcode ? 1 : 0; });
  return total;
}

bool scatters(const ir::Function& function) {
  return ir::contains(prepare_native(function, loops::Machine()).body, ir::Kind::add_to);
}

/// The gradient of `expression`, in `x` and `w`.
SizedProgram gradient(const std::string& name, const std::string& parameters, const std::string& expression) {
  return {name,
          {{"B", 4}, {"C", 24}, {"K", 32}, {"M", 37}, {"N", 41}},
          "def f(" + parameters + ") { grad(|x, w| sum(sin(" + expression + ")), wrt=(0, 1))(x, w) }"};
}

const std::string image_and_filter = "x: f32[B, C, M, N], w: f32[K, C, 3, 3]";

const SizedProgram gathered_gradients[] = {
    gradient("product", "x: f32[M, K], w: f32[K, N]", "x @ w"),
    gradient("batched_product", "x: f32[B, M, K], w: f32[K, N]", "x @ w"),
    gradient("convolution", image_and_filter, "nn.conv2d(x, w, padding=1)"),
    gradient("strided_convolution", image_and_filter, "nn.conv2d(x, w, stride=2, padding=1)"),
    gradient("dilated_convolution", image_and_filter, "nn.conv2d(x, w, dilation=2)"),
    gradient("grouped_convolution", "x: f32[B, 24, M, N], w: f32[32, 6, 3, 3]", "nn.conv2d(x, w, groups=4)"),
    gradient("slice", "x: f32[M + 3, 2 * N], w: f32[M, N]", "x[1:M + 1, ::2] * w"),
    gradient("transpose", "x: f32[M, N], w: f32[N, M]", "transpose(x) * w"),
    gradient("broadcast", "x: f32[M], w: f32[N]", "x[:, none] * w"),
};

class NativeGradient : public testing::TestWithParam<SizedProgram> {};

TEST_P(NativeGradient, HasNoScatter) {
  EXPECT_FALSE(scatters(GetParam().fixed()));
  EXPECT_FALSE(scatters(GetParam().symbolic()));
}

INSTANTIATE_TEST_SUITE_P(, NativeGradient, testing::ValuesIn(gathered_gradients),
                         testing::PrintToStringParamName());

TEST(NativeStructure, AnEmbeddingsGradientIsAScatter) {
  EXPECT_TRUE(scatters(function_of("def f(x: f32[M, N], at: i64[K]) { grad(|x| sum(sin(x[at])))(x) }")));
}

TEST(NativeStructure, AnEmbeddingsStepMayOverwriteItsTable) {
  const SizedProgram step{"", {{"V", 100000}, {"B", 64}}, R"(
    def f(table: f32[V, 32], ids: i64[B], y: f32[B, 32]) { table - 0.1 * grad(|t| mean((t[ids] - y) ** 2))(table) })"};
  for (const ir::Function& function : {step.fixed(), step.symbolic()}) {
    const std::size_t table = function.body.parameters.size() - 3;
    EXPECT_EQ(std::ranges::count(kernel_for(haswell, function).conflicts, table, &loops::Conflict::parameter),
              0);
  }
}

TEST(NativeStructure, SoftmaxIsOnePassWithOneExp) {
  const SizedProgram softmax{"", {{"M", 512}, {"N", 384}}, "def f(x: f32[M, N]) { nn.softmax(x) }"};
  for (const ir::Function& function : {softmax.fixed(), softmax.symbolic()}) {
    int exps = 0;
    ir::walk(prepare_native(function, cpu::describe(parse_target(haswell))).body, [&](const ir::Op& op) {
      exps += op->kind == ir::Kind::primitive && op->primitive() == ir::Primitive::exp ? 1 : 0;
    });
    EXPECT_EQ(exps, 1);
    const loops::Kernel kernel = kernel_for(haswell, function);
    EXPECT_EQ(count(kernel.body, Opcode::parallel), 1);
    for (const loops::Type& type : uses_of(ir::Primitive::exp, kernel)) EXPECT_GE(type.lanes, 8);
  }
}

TEST(NativeStructure, AHistogramRunsOnThreads) {
  const SizedProgram histogram{"", {{"N", 1000000}}, R"(
    def f(at: i64[N]) { var counts = i64(zeros((100,))); for i in 0..N { counts[at[i]] += 1 }; counts })"};
  for (const ir::Function& function : {histogram.fixed(), histogram.symbolic()}) {
    std::int64_t checks_on_threads = 0;
    loops::walk(kernel_for(haswell, function).body, [&](const Instruction& loop) {
      if (loop.opcode == Opcode::parallel && loop.note.find("reductions") == std::string::npos)
        checks_on_threads += count(loop.blocks[0], Opcode::fail);
    });
    EXPECT_GT(checks_on_threads, 0);
  }
}

TEST(NativeStructure, PairwiseDistancesNeedNoSumAcrossLanes) {
  const SizedProgram distances{"",
                               {{"M", 96}, {"N", 48}, {"D", 24}},
                               "def f(a: f32[M, D], b: f32[N, D]) { sum((a[:, none] - b) ** 2, -1) }"};
  int tiles = 0;
  loops::walk(kernel_for(haswell, distances.fixed()).body, [&](const Instruction& nest) {
    if (!nest.note.starts_with("map of reductions")) return;
    ++tiles;
    EXPECT_EQ(count(nest.blocks[0], Opcode::shuffle) + count(nest.blocks[0], Opcode::gather), 0);
  });
  EXPECT_EQ(tiles, 1);
}

/// The most lanes that any innermost loop gives to `multiply_add` in one trip.
int largest_tile(const loops::Kernel& kernel) {
  int largest = 0;
  loops::walk(kernel.body, [&](const Instruction& loop) {
    if (loop.opcode != Opcode::loop || count(loop.blocks[0], Opcode::loop) > 0) return;
    int lanes = 0;
    for (const Instruction& instruction : loop.blocks[0]) {
      if (instruction.opcode != Opcode::multiply_add) continue;
      if (const int own = kernel.types[instruction.result].lanes; own > 1) lanes += own;
    }
    largest = std::max(largest, lanes);
  });
  return largest;
}

TEST(NativeStructure, AProductsTileFitsTheRegisters) {
  struct Cpu {
    std::string target;
    int lanes;
    int registers;
  };
  const SizedProgram product{
      "", {{"M", 500}, {"K", 512}, {"N", 512}}, "def f(a: f32[M, K], b: f32[K, N]) { a @ b }"};
  for (const auto& [target, lanes, registers] :
       {Cpu{haswell, 8, 16}, Cpu{"llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", 16, 32},
        Cpu{"llvm -mtriple=aarch64-linux-gnu", 4, 32}}) {
    SCOPED_TRACE(target);
    for (const ir::Function& function : {product.fixed(), product.symbolic()}) {
      const loops::Kernel kernel = kernel_for(target, function);
      const int sums = largest_tile(kernel) / lanes;
      EXPECT_GE(sums, registers / 2);
      EXPECT_LE(sums, registers - 3) << "the operands need registers too";
      EXPECT_TRUE(cpu::compile({&kernel, 1}, parse_target(target)).objects.at(0).starts_with("\177ELF"));
    }
  }
}

// Lanes along the batch would pack less, but would pass over all the filters for each pixel.
TEST(NativeStructure, SmallImagesPutTheirLanesAlongManyFilters) {
  const ir::Function function =
      function_of("def f(x: f32[16, 256, 7, 7], w: f32[512, 256, 3, 3]) { nn.conv2d(x, w, padding=1) }");
  double largest_copy = 0;
  ir::walk(prepare_native(function, cpu::describe(parse_target(haswell))).body, [&](const ir::Op& op) {
    if (op->is_layout()) largest_copy = std::max(largest_copy, ir::estimate(op->types[0].shape));
  });
  EXPECT_EQ(largest_copy, 512 * 256 * 3 * 3);
}

Runnable on_one_thread(const ir::Function& function) {
  return make_runnable(function, parse_target("llvm -threads=1"));
}

/// What each call adds to a pool that starts empty.
std::vector<std::int64_t> pool_growth(const Runnable& runnable, const std::vector<Tensor>& arguments,
                                      int calls) {
  std::vector<std::int64_t> growth;
  std::thread([&] {
    for (int call = 0; call < calls; ++call) {
      const std::int64_t before = tdl_pool_bytes();
      runnable(arguments, {});
      growth.push_back(tdl_pool_bytes() - before);
    }
  }).join();
  return growth;
}

TEST(NativeMemory, AWarmCallAllocatesNothing) {
  const SizedProgram recurrence{"", {{"L", 30}, {"B", 50}, {"D", 700}}, R"(
    def f(w: f32[D], x: f32[L, B, D]) {
        def loss(w) {
            var h = zeros((B, D))
            for t in 0..L { h = nn.softmax(x[t] + h * w) }
            sum(h ** 2)
        }
        grad(loss)(w)
    })"};
  for (const ir::Function& function : {recurrence.fixed(), recurrence.symbolic()}) {
    const auto growth = pool_growth(on_one_thread(function), random_arguments(function, recurrence.sizes), 3);
    EXPECT_GT(growth[0], 0);
    EXPECT_EQ(growth[1], 0);
    EXPECT_EQ(growth[2], 0);
  }
}

TEST(NativeMemory, ALargeOperandIsNeverPackedWhole) {
  constexpr std::int64_t weight_bytes = 4001L * 600 * 4;
  const SizedProgram product{"", {{"M", 300}}, "def f(x: f32[M, 600], w: f32[600, 4001]) { x @ w }"};
  for (const ir::Function& function : {product.fixed(), product.symbolic()}) {
    const auto growth = pool_growth(on_one_thread(function), random_arguments(function, product.sizes), 1);
    EXPECT_LT(growth[0], weight_bytes / 4);
  }
}

TEST(NativeMemory, OneRowOfAnyBatchPacksNoWeights) {
  const ir::Function function =
      SizedProgram{"", {}, "def f(x: f32[M, 4096], w: f32[4096, 512]) { x @ w }"}.symbolic();
  const Runnable runnable = on_one_thread(function);
  const auto bytes = [&](std::int64_t rows) {
    return pool_growth(runnable, random_arguments(function, {{"M", rows}}), 1)[0];
  };
  EXPECT_LT(2 * bytes(1), bytes(64));
}

// Cutting the sums would leave partial results for each row.
TEST(NativeMemory, RowsOfALargeMatrixAreSummedWhole) {
  constexpr std::int64_t rows = 2000;
  const ir::Function function = function_of("def f(w: f32[V, 768], x: f32[768]) { w @ exp(sin(x)) }");
  EXPECT_LT(pool_growth(on_one_thread(function), random_arguments(function, {{"V", rows}}), 1)[0], 4 * rows);
}

SizedProgram attention(std::int64_t length) {
  return {
      "",
      {{"N", length}},
      "def f(q: f32[2, N, 32], k: f32[2, N, 32], v: f32[2, N, 32]) { nn.attention(q, k, v, causal=true) }"};
}

// For four times the length, a square would be 16 times the memory. The pool rounds up by at most a quarter.
constexpr std::int64_t short_length = 1024;
constexpr std::int64_t long_length = 4 * short_length;
constexpr std::int64_t most_growth = 5;

TEST(NativeSums, OnlyACrowdedScatterIsWidened) {
  const auto adds_in_f64 = [](std::int64_t count, std::int64_t places) {
    const SizedProgram scatter{"scatter", {{"N", count}, {"P", places}}, R"(
def f(start: f32[P], x: f32[N], ids: i64[N]) {
    var totals = start
    for n in 0..N { totals[ids[n]] += x[n] }
    totals
})"};
    return std::ranges::count(uses_of(ir::Primitive::add, kernel_for("llvm", scatter.fixed())),
                              ElementType::f64, &loops::Type::element) > 0;
  };
  EXPECT_TRUE(adds_in_f64(100'000, 16));
  EXPECT_FALSE(adds_in_f64(100, 16));
  EXPECT_FALSE(adds_in_f64(100'000, 50'000));
}

TEST(NativeMemory, CausalAttentionIsLinearInAFixedLength) {
  const auto bytes = [](std::int64_t length) {
    const ir::Function function = attention(length).fixed();
    return pool_growth(on_one_thread(function), random_arguments(function, {}), 1)[0];
  };
  EXPECT_LE(bytes(long_length), most_growth * bytes(short_length));
}

TEST(NativeMemory, AttentionTrainedInsideAModelIsLinearInTheLength) {
  const auto program = [](std::int64_t length) {
    return SizedProgram{"", {{"N", length}}, R"(
      def f(q: f32[2, N, 16], k: f32[2, N, 16], v: f32[2, N, 16], w: f32[32, 32]) {
          grad(|p| sum(sin(reshape(moveaxis(nn.attention(*p, causal=true), 0, 1), (N, 32)) @ w)))((q, k, v))
      })"};
  };
  for (const bool is_fixed : {true, false}) {
    const auto bytes = [&](std::int64_t length) {
      const ir::Function function = is_fixed ? program(length).fixed() : program(length).symbolic();
      return pool_growth(on_one_thread(function), random_arguments(function, program(length).sizes), 1)[0];
    };
    EXPECT_LE(bytes(long_length), most_growth * bytes(short_length));
  }
}

TEST(NativeMemory, ALongRecurrenceKeepsItsProductsForARunOfTripsOnly) {
  const SizedProgram recurrence{"", {{"I", 2}, {"D", 512}, {"L", 10000}, {"B", 16}}, R"(
    def f(w: f32[I, D], x: f32[L, B, I]) {
        var h = f32(zeros((B, D)))
        for t in 0..L { h = 0.5 * h + x[t] @ w }
        h
    })"};
  for (const ir::Function& function : {recurrence.fixed(), recurrence.symbolic()})
    EXPECT_LT(pool_growth(on_one_thread(function), random_arguments(function, recurrence.sizes), 1)[0],
              70 << 20);
}

TEST(NativeMemory, CausalAttentionIsLinearInASymbolicLength) {
  const ir::Function function = attention(0).symbolic();
  const Runnable runnable = on_one_thread(function);
  const auto bytes = [&](std::int64_t length) {
    return pool_growth(runnable, random_arguments(function, {{"N", length}}), 1)[0];
  };
  EXPECT_LE(bytes(long_length), most_growth * bytes(short_length));
}

}  // namespace
}  // namespace tdl::driver
