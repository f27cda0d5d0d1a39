#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>

namespace isorun {

/// Counts the steps of a long job, such as a compile, and lets the job be stopped between any two of them.
///
/// While a meter lives, count_work reports to it from the thread that made it, and from those that parallel_for starts
/// on that thread's behalf. The count is the same on every machine, so tests can bound it where they cannot bound time.
class WorkMeter {
 public:
  /// `checkpoint` is called every millisecond or so, on this thread alone. What it throws ends the work on all threads.
  explicit WorkMeter(std::function<void()> checkpoint = {}) : checkpoint_(std::move(checkpoint)) {}

  /// Only for the thread that made the meter.
  uint64_t steps();

  /// The meter that this thread reports to, or null.
  static WorkMeter* current();
  /// Adds this thread's steps to its meter, and throws if the job is to stop.
  static void report();

  /// Makes this thread report to `meter`, which may be null, for a scope.
  class Scope {
   public:
    Scope(WorkMeter* meter, bool is_owner);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    WorkMeter* outer_;
    bool was_owner_;
  };

 private:
  static void flush();

  std::function<void()> checkpoint_;
  std::atomic<uint64_t> steps_ = 0;
  /// Set once `failure_` is.
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr failure_;
  Scope scope_{this, true};
};

/// A step takes about as long as making or visiting one node of an expression.
void count_work(uint64_t steps = 1);

}  // namespace isorun
