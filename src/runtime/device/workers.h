#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace isorun::runtime {

/// Two lines, since CPUs prefetch them in pairs.
inline constexpr size_t kCacheLine = 128;

/// Spins for a few microseconds at most. Returns whether `done` came true.
template <typename Condition>
bool spin_briefly(const Condition& done) {
  constexpr int kPausesPerYield = 512;
  for (int i = 0; i < kPausesPerYield; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  // Where there are more threads than cores, the one being waited for may need this core.
  std::this_thread::yield();
  return false;
}

/// The worker threads of a process. Idle ones spin briefly, then sleep. Any thread may use this.
class Workers {
 public:
  class Job {
   public:
    virtual void run() noexcept = 0;

    /// The last thing that a worker touches.
    std::atomic<bool> is_done = true;

   protected:
    ~Job() = default;
  };

  /// Those that this process has, or new ones. The child of a fork has none of its parent's.
  static std::shared_ptr<Workers> of_this_process();

  Workers();
  ~Workers();

  bool is_in_this_process() const;

  /// Counts the threads that are at work without being workers.
  void count_callers(int change) { callers_.fetch_add(change, std::memory_order_relaxed); }

  /// How many of the first workers may be busy now, in the view of a caller who wants `threads` threads in all.
  int allowed(int threads);

  /// Gives `job` to that worker, unless it has one.
  bool offer(int worker, Job& job);

  /// Returns once the worker is done with `job`, or will never start it.
  void withdraw(int worker, Job& job);

 private:
  class Mailbox;

  void start(int count);

  int process_;
  alignas(kCacheLine) std::atomic<int> callers_ = 0;
  /// 0 until there are several callers, since finding it takes long.
  std::atomic<int> cpus_ = 0;

  alignas(kCacheLine) std::atomic<int> started_ = 0;
  /// It never moves. The first `started_` are set.
  std::vector<std::unique_ptr<Mailbox>> mailboxes_;
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

}  // namespace isorun::runtime
