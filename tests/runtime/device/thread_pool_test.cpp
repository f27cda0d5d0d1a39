#include "runtime/device/thread_pool.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "support/files.h"

namespace isorun::runtime {
namespace {

bool runs_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<int> calls(count);
  pool.run(count, [&](int64_t task, int) { ++calls[task]; });
  return std::ranges::count(calls, 1) == count;
}

/// Runs two tasks that each wait for the other, which only two threads can finish.
void meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.run(2, [&](int64_t, int) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (const int64_t count : {0, 1, 2, 3, 64, 1001, 100003}) EXPECT_TRUE(runs_each_task_once(pool, count)) << count;
  }
}

TEST(ThreadPool, OneThreadIsTheCaller) {
  ThreadPool pool(1);
  const std::thread::id caller = std::this_thread::get_id();
  pool.run(100, [&](int64_t, int worker) { EXPECT_TRUE(worker == 0 && std::this_thread::get_id() == caller); });
}

TEST(ThreadPool, NoTwoTasksShareAWorkerAtOnce) {
  ThreadPool pool(4);
  std::vector<std::atomic<int>> inside(4);
  pool.run(20000, [&](int64_t, int worker) {
    EXPECT_EQ(++inside.at(worker), 1);
    --inside[worker];
  });
}

TEST(ThreadPool, StealsFromABlockedWorker) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.run(16, [&](int64_t task, int) {
    while (task == 0 && done < 15) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 16);
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(2);
  meet(pool);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  meet(pool);
  EXPECT_TRUE(runs_each_task_once(pool, 10));
}

TEST(ThreadPool, WorkersThatStaySeatedMissNoLoop) {
  ThreadPool pool(3);
  for (int round = 0; round < 20; ++round) {
    const ThreadPool::Caller caller(pool);
    for (const int64_t count : {2, 700, 3, 65, 2}) EXPECT_TRUE(runs_each_task_once(pool, count)) << count;
    std::this_thread::sleep_for(std::chrono::microseconds(20 * round));
    meet(pool);
  }
}

TEST(ThreadPool, PassesOnExceptionsAndCarriesOn) {
  ThreadPool pool(3);
  EXPECT_TRUE(test::fails_with<DeviceError>("task 77", [&] {
    pool.run(100, [](int64_t task, int) {
      if (task == 77) device_error("task {}", task);
    });
  }));
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, ServesSeveralCallers) {
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      ThreadPool pool(3);
      for (int round = 0; round < 100; ++round) EXPECT_TRUE(runs_each_task_once(pool, 50));
    });
  }
}

TEST(ThreadPool, HasWorkersAgainAfterAFork) {
  auto pool = std::make_unique<ThreadPool>(2);
  meet(*pool);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    bool right = true;
    for (int round = 0; round < 100; ++round) right &= runs_each_task_once(*pool, 50);
    meet(*pool);
    pool.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, SizeFollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(ThreadPool(0).size(), 1);
  });
}

}  // namespace
}  // namespace isorun::runtime
