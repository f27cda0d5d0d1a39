#include "runtime/device/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/os/program.h"

namespace isorun::runtime {
namespace {

/// Longer than the serial gaps inside one model run, and short enough not to matter between runs.
constexpr std::chrono::microseconds kSpinTime{400};
constexpr int kPausesPerYield = 512;
/// Claiming work costs an atomic operation, so the tasks of a long loop are claimed in runs.
constexpr int64_t kChunksPerWorker = 32;
/// Two lines, since CPUs prefetch them in pairs.
constexpr size_t kCacheLine = 128;

/// Spins for a few microseconds at most. Returns whether `done` came true.
template <typename Condition>
bool spin_briefly(const Condition& done) {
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

/// A range of chunks that its owner takes from the front and others from the back.
class alignas(kCacheLine) Share {
 public:
  void assign(uint64_t begin, uint64_t end) { range_.store(end << 32 | begin, std::memory_order_relaxed); }

  std::optional<int64_t> take(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<uint32_t>(range);
      const auto end = static_cast<uint32_t>(range >> 32);
      if (begin == end) return std::nullopt;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed)) return from_front ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> range_ = 0;
};

/// How the caller hands a loop to one worker. An offer that has not been accepted can be withdrawn.
class alignas(kCacheLine) Mailbox {
 public:
  void offer() { post(kOffered); }
  void stop() { post(kStopped); }

  /// Returns once the worker is out of the loop, and whether it was ever in it.
  bool withdraw() {
    if (change(kOffered, kIdle)) return false;
    while (!spin_briefly([&] { return state_.load(std::memory_order_acquire) != kWorking; })) continue;
    return true;
  }

  /// Waits for an offer. False means that the worker must end.
  bool accept() {
    while (!change(kOffered, kWorking)) {
      if (state_.load() == kStopped) return false;
      if (!spin_for_mail() && change(kIdle, kAsleep)) state_.wait(kAsleep);
    }
    return true;
  }

  void finish() { state_.store(kIdle, std::memory_order_release); }

 private:
  enum : int { kIdle, kAsleep, kOffered, kWorking, kStopped };

  bool change(int from, int to) { return state_.compare_exchange_strong(from, to); }

  void post(int state) {
    if (state_.exchange(state) == kAsleep) state_.notify_one();
  }

  bool spin_for_mail() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_briefly([&] { return state_.load(std::memory_order_relaxed) != kIdle; })) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  }

  std::atomic<int> state_ = kIdle;
};

}  // namespace

class ThreadPool::Team {
 public:
  explicit Team(int size) : shares_(size), mailboxes_(size) {
    threads_.reserve(size);
    try {
      for (int worker = 1; worker < size; ++worker) threads_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error&) {
      // The process may have no more threads. The shares of the missing ones are stolen.
    }
  }

  ~Team() {
    for (Mailbox& mailbox : mailboxes_) mailbox.stop();
    for (std::thread& thread : threads_) thread.join();
  }

  bool is_in_this_process() const { return process_ == os::process_id(); }

  /// Returns whether any other thread took part.
  bool run(int64_t count, Task task) {
    workers_ = static_cast<int>(std::min<int64_t>(count, std::ssize(shares_)));
    task_ = task;
    count_ = count;
    chunk_size_ = std::max<int64_t>(1, count / (workers_ * kChunksPerWorker));
    const int64_t chunks = (count + chunk_size_ - 1) / chunk_size_;
    for (int i = 0; i < workers_; ++i) shares_[i].assign(chunks * i / workers_, chunks * (i + 1) / workers_);

    for (int i = 1; i < workers_; ++i) mailboxes_[i].offer();
    work(0);
    bool aided = false;
    for (int i = 1; i < workers_; ++i) aided |= mailboxes_[i].withdraw();
    return aided;
  }

  std::exception_ptr take_failure() { return failure_ ? std::exchange(failure_, nullptr) : nullptr; }

 private:
  void serve(int worker) {
    while (mailboxes_[worker].accept()) {
      work(worker);
      mailboxes_[worker].finish();
    }
  }

  void work(int worker) {
    int64_t index = 0;
    try {
      for (int step = 0; step < workers_; ++step) {
        Share& share = shares_[(worker + step) % workers_];
        while (const std::optional<int64_t> chunk = share.take(step == 0)) {
          const int64_t end = std::min(count_, (*chunk + 1) * chunk_size_);
          for (index = *chunk * chunk_size_; index < end; ++index) task_(index, worker);
        }
      }
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (failure_ && failed_task_ < index) return;
      failure_ = std::current_exception();
      failed_task_ = index;
    }
  }

  Task task_;
  int64_t count_ = 0;
  int64_t chunk_size_ = 1;
  int workers_ = 1;
  std::vector<Share> shares_;
  std::vector<Mailbox> mailboxes_;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int64_t failed_task_ = 0;

  std::vector<std::thread> threads_;
  int process_ = os::process_id();
};

ThreadPool::ThreadPool(int threads) : size_(threads > 0 ? threads : available_cpus()) {}

ThreadPool::~ThreadPool() { abandon_team_if_forked(); }

void ThreadPool::abandon_team_if_forked() {
  // A child has none of its parent's threads, so they can be neither stopped nor joined.
  if (team_ && !team_->is_in_this_process()) static_cast<void>(team_.release());
}

void ThreadPool::run(int64_t count, Task task) {
  if (count <= 1 || size_ == 1 || taken_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const auto give_back = [](std::atomic<bool>* taken) { taken->store(false, std::memory_order_release); };
  const std::unique_ptr<std::atomic<bool>, decltype(give_back)> turn(&taken_);

  if (!team_) team_ = std::make_unique<Team>(size_);
  const bool aided = team_->run(count, task);
  if (const std::exception_ptr failure = team_->take_failure()) std::rethrow_exception(failure);
  // Asking for the process id is a system call, so a fork is only looked for when workers keep failing to come.
  if (!aided && ++unaided_runs_ % 32 == 0) abandon_team_if_forked();
}

}  // namespace isorun::runtime
