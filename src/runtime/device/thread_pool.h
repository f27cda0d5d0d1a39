#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/function_ref.h"
#include "runtime/device/host_limits.h"

namespace isorun::runtime {

/// Threads for short parallel loops. Each worker gets a contiguous share of a loop, and steals from the ends of the
/// others' when it is done. Idle workers spin briefly, then sleep. A loop never waits for a worker to wake, so a busy
/// machine or a fork cannot stall it.
class ThreadPool {
 public:
  using Task = FunctionRef<void(int64_t task, int worker)>;

  /// `threads` counts the caller of `run`; 0 is for available_cpus(). The others start when first needed.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `task` for 0 to `count - 1`. `worker` is below size(), and no two simultaneous calls of one loop share it.
  /// If tasks throw, some others are skipped and the exception of the lowest-numbered one that ran is rethrown.
  /// Any thread may call this: a loop that finds the workers taken runs on its caller alone, as worker 0.
  void run(int64_t count, Task task);

 private:
  class Team;

  void abandon_team_if_forked();

  int size_;
  std::atomic<bool> taken_ = false;
  std::unique_ptr<Team> team_;
  uint32_t unaided_runs_ = 0;
};

}  // namespace isorun::runtime
