#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "runtime/kernel/kernel.h"

namespace tdl::testing {
namespace {

/// Allocates and releases at random, checks that no block is written through another, and gives the most
/// bytes that were live.
std::int64_t churn(unsigned seed, std::vector<void*>* addresses = nullptr) {
  struct Block {
    unsigned char* start;
    std::int64_t bytes;
    unsigned char fill;
  };
  std::mt19937 random(seed);
  std::vector<Block> blocks;
  std::int64_t live = 0, peak = 0;
  for (int step = 0; step < 300 || !blocks.empty(); ++step) {
    if (step < 300 && (blocks.empty() || random() % 2 == 0)) {
      const auto bytes = static_cast<std::int64_t>(random() % (16U << random() % 12));
      auto* start = static_cast<unsigned char*>(tdl_allocate(bytes, 1));
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(start) % 64, 0);
      blocks.push_back({start, bytes, static_cast<unsigned char>(step)});
      std::memset(start, step, bytes);
      if (addresses != nullptr) addresses->push_back(start);
      peak = std::max(peak, live += bytes);
      continue;
    }
    std::swap(blocks[random() % blocks.size()], blocks.back());
    const auto [start, bytes, fill] = blocks.back();
    EXPECT_EQ(std::count(start, start + bytes, fill), bytes);
    tdl_release(start);
    live -= bytes;
    blocks.pop_back();
  }
  return peak;
}

TEST(Pool, HoldsAtMostTwiceTheLargestNeedOverUnlikeCalls) {
  tdl_empty_pools();
  std::int64_t need = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    need = std::max(need, churn(seed));
    ASSERT_LE(tdl_pool_bytes(), 2 * need) << seed;
  }
  tdl_empty_pools();
  EXPECT_EQ(tdl_pool_bytes(), 0);
}

TEST(Pool, ASecondCallLeavesItAsTheThirdDoes) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    tdl_empty_pools();
    std::vector<void*> second, third;
    churn(seed);
    churn(seed, &second);
    churn(seed, &third);
    ASSERT_EQ(second, third) << seed;
  }
}

TEST(Pool, ABlockThatGrowsWithinACallLeavesNothingBehind) {
  tdl_empty_pools();
  void* held = tdl_allocate(1, 1);
  for (std::int64_t bytes = 1000; bytes <= 1'000'000; bytes += 1000) tdl_release(tdl_allocate(bytes, 1));
  EXPECT_LE(tdl_pool_bytes(), 2'000'000);
  tdl_release(held);
}

TEST(Pool, GoesWithItsThreadButNotDuringACall) {
  tdl_empty_pools();
  std::thread([] {
    auto* held = static_cast<char*>(tdl_allocate(1 << 20, 1));
    held[1 << 19] = 7;
    tdl_empty_pools();
    EXPECT_EQ(held[1 << 19], 7);
    tdl_release(held);
    EXPECT_GE(tdl_pool_bytes(), 1 << 20);
  }).join();
  EXPECT_EQ(tdl_pool_bytes(), 0);
}

}  // namespace
}  // namespace tdl::testing
