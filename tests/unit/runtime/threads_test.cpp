#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "runtime/file_system.h"
#include "runtime/kernel/cores.h"
#include "runtime/kernel/kernel.h"

namespace tdl::testing {
namespace {

using namespace std::chrono_literals;
using Task = std::function<int(std::int64_t)>;

int run_loop(std::int64_t count, int threads, Task task) {
  tdl_call call{};
  const auto run = [](tdl_call*, void* closure, std::int64_t begin, std::int64_t end) {
    int status = TDL_OK;
    while (begin < end && status == TDL_OK) status = (*static_cast<Task*>(closure))(begin++);
    return status;
  };
  return tdl_parallel(&call, run, &task, count, threads);
}

/// Runs loops until the first worker takes a task of one, which is then `action`.
void on_the_worker(const std::function<void()>& action) {
  const pthread_t caller = pthread_self();
  for (std::atomic<bool> has_begun = false; !has_begun;) {
    run_loop(2, 2, [&](std::int64_t) {
      if (pthread_self() == caller) {
        std::this_thread::sleep_for(1ms);
      } else if (!has_begun.exchange(true)) {
        action();
      }
      return TDL_OK;
    });
  }
}

TEST(Threads, EachTaskRunsOnceWhileManyThreadsCall) {
  std::vector<std::jthread> callers;
  for (int threads = 2; threads <= 5; ++threads) {
    callers.emplace_back([threads] {
      for (int count = 0; count < 1500; ++count) {
        std::vector<std::atomic<int>> runs(count);
        run_loop(count, threads, [&](std::int64_t task) { return ++runs[task], TDL_OK; });
        ASSERT_EQ(std::count(runs.begin(), runs.end(), 1), count);
      }
    });
  }
}

TEST(Threads, TheLowestFailureIsReported) {
  for (int trip = 0; trip < 200; ++trip) {
    ASSERT_EQ(run_loop(1000, 3,
                       [](std::int64_t task) {
                         return task == 300 ? TDL_FAULT : task > 300 ? TDL_OUT_OF_MEMORY : TDL_OK;
                       }),
              TDL_FAULT);
  }
}

TEST(Threads, ACallerDoesNotWaitForAWorkerThatHasTakenNothing) {
  static std::atomic<bool> is_frozen;
  pthread_t worker{};
  on_the_worker([&] { worker = pthread_self(); });
  const auto old_handler = std::signal(SIGSYS, [](int) {
    for (is_frozen = true; is_frozen;) usleep(1000);
  });
  pthread_kill(worker, SIGSYS);
  while (!is_frozen) std::this_thread::yield();
  // The worker is offered a seat, once any rest is over, and cannot take it.
  for (int seats = 1; seats == 1;)
    EXPECT_EQ(run_loop(100, 2, [&](std::int64_t) { return seats = tdl_team_size(), TDL_OK; }), TDL_OK);
  is_frozen = false;
  std::signal(SIGSYS, old_handler);
}

TEST(Threads, AWorkerThatLosesItsCoreWhileHoldingTasksIsLeftOutAndComesBack) {
  on_the_worker([] { std::this_thread::sleep_for(500ms); });
  run_loop(2, 2, [](std::int64_t) {
    EXPECT_EQ(tdl_team_size(), 1);
    return TDL_OK;
  });
  on_the_worker([] { EXPECT_EQ(tdl_team_size(), 2); });
}

TEST(Threads, AWorkerTakesNoSignalsAndRoundsAsItsCallerDoes) {
  for (const int rounding : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    on_the_worker([&] {
      const volatile float one = 1, little = 1e-20F;
      EXPECT_EQ(one + little > one, rounding == FE_UPWARD);
      sigset_t mask;
      pthread_sigmask(SIG_BLOCK, nullptr, &mask);
      for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD}) EXPECT_EQ(sigismember(&mask, signal), 1);
    });
  }
}

TEST(Threads, AWorkersTemporariesGoWithItsCallers) {
  tdl_empty_pools();
  on_the_worker([] { tdl_release(tdl_allocate(1 << 20, 1)); });
  EXPECT_GE(tdl_pool_bytes(), 1 << 20);
  tdl_empty_pools();
  EXPECT_EQ(tdl_pool_bytes(), 0);
}

int quota_of(const std::string& membership,
             std::initializer_list<std::pair<const char*, const char*>> files) {
  const runtime::TemporaryFolder folder;
  std::ofstream(folder / "membership") << membership;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }
  return tdl_cpu_quota((folder / "membership").c_str(), folder.path().c_str());
}

TEST(Threads, TheQuotaIsTheLeastOfAGroupsAndItsAncestors) {
  EXPECT_EQ(quota_of("0::/\n", {}), INT_MAX);
  EXPECT_EQ(quota_of("0::/\n", {{"cpu.max", "max 100000\n"}}), INT_MAX);
  EXPECT_EQ(quota_of("0::/\n", {{"cpu.max", "50000 100000\n"}}), 1);
  EXPECT_EQ(quota_of("0::/a/b\n", {{"a/b/cpu.max", "800000 100000\n"}, {"a/cpu.max", "250000 100000\n"}}), 3);
  // A container with version 1 sees its own group at the top.
  EXPECT_EQ(
      quota_of("5:memory:/docker/x\n4:cpu,cpuacct:/docker/x\n",
               {{"cpu,cpuacct/cpu.cfs_quota_us", "200000\n"}, {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
      2);
  EXPECT_EQ(quota_of("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            INT_MAX);
}

}  // namespace
}  // namespace tdl::testing
