#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.h"

namespace isorun::runtime {

/// One caller's use of the process's worker threads, for short parallel loops. Each thread in a loop gets a contiguous
/// share of it, and steals from the ends of the others' when it is done.
///
/// All pools share the workers. A caller always works on its own loop, so none is starved, and loops get only as many
/// workers as the callers leave CPUs free. A loop never waits for a worker to wake, so a busy machine cannot stall it.
class ThreadPool {
 public:
  using Task = FunctionRef<void(int64_t task, int worker)>;

  /// `threads` counts the caller of `run`; 0 is for available_cpus(). Workers start when first needed.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  /// Counts this thread as busy for a scope, between loops too, and keeps its workers at hand.
  class Caller {
   public:
    explicit Caller(ThreadPool& pool);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

   private:
    ThreadPool& pool_;
  };

  /// Calls `task` for 0 to `count - 1`. `worker` is below size(), and no two simultaneous calls of one loop share it.
  /// If tasks throw, some others are skipped and the exception of the lowest-numbered one that ran is rethrown.
  /// One thread at a time may call this, and not from a task.
  void run(int64_t count, Task task);

 private:
  class Team;

  int size_;
  int callers_ = 0;
  std::unique_ptr<Team> team_;
};

}  // namespace isorun::runtime
