#include "runtime/device/thread_pool.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "runtime/device/host_limits.h"
#include "runtime/device/trace.h"
#include "runtime/device/workers.h"

namespace isorun::runtime {
namespace {

/// Claiming work costs an atomic operation, so the tasks of a long loop are claimed in runs.
constexpr int64_t kChunksPerThread = 32;

/// A range of chunks that its owner takes from the front and others from the back.
class Share {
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

}  // namespace

class ThreadPool::Loop {
 public:
  explicit Loop(int size) : seats_(size) {
    for (Seat& seat : seats_) seat.loop = this;
  }

  void enter() {
    if (!workers_->is_in_this_process()) workers_ = Workers::of_this_process();
    workers_->count_callers(1);
  }

  void leave() { workers_->count_callers(-1); }

  void run(int64_t count, Task task) {
    width_ = static_cast<int>(std::min<int64_t>(count, std::ssize(seats_)));
    task_ = task;
    span_ = TraceSpan::innermost();
    count_ = count;
    chunk_size_ = std::max<int64_t>(1, count / (width_ * kChunksPerThread));
    const int64_t chunks = (count + chunk_size_ - 1) / chunk_size_;
    for (int i = 0; i < width_; ++i) seats_[i].share.assign(chunks * i / width_, chunks * (i + 1) / width_);
    fill_seats(true);
    work(0);
    for (int i = 1; i < width_; ++i) workers_->withdraw(seats_[i].worker, seats_[i]);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  /// A thread's place in the loop. The first is the caller's.
  struct alignas(kCacheLine) Seat final : Workers::Job {
    void run() noexcept override { loop->work(static_cast<int>(this - loop->seats_.data())); }

    Loop* loop = nullptr;
    int worker = 0;
    Share share;
  };

  int allowed_workers() const { return workers_->allowed(static_cast<int>(seats_.size())); }

  /// A caller who is alone seats each worker where it sat before, and so near the data in its cache.
  void fill_seats(bool is_start) {
    const int allowed = allowed_workers();
    bool is_short = false;
    for (int i = 1, worker = 0; i < width_ && !is_short; ++i) {
      Seat& seat = seats_[i];
      if (!is_start && !seat.is_done.load(std::memory_order_acquire)) continue;
      while (worker < allowed && !workers_->offer(seat.worker = worker, seat)) ++worker;
      is_short = worker++ >= allowed;
    }
    if (is_short != has_free_seats_.load(std::memory_order_relaxed))
      has_free_seats_.store(is_short, std::memory_order_relaxed);
  }

  /// Between chunks, a worker makes way for other callers, and the caller takes on workers that have become free.
  bool stays(int seat) {
    if (seat == 0) {
      if (has_free_seats_.load(std::memory_order_relaxed)) fill_seats(false);
      return true;
    }
    if (seats_[seat].worker < allowed_workers()) return true;
    has_free_seats_.store(true, std::memory_order_relaxed);
    return false;
  }

  void work(int seat) {
    int64_t index = 0;
    try {
      std::optional<TraceSpan> span;
      if (span_ != nullptr && seat != 0) span.emplace(span_->trace(), span_->event());
      for (int step = 0; step < width_; ++step) {
        Share& share = seats_[(seat + step) % width_].share;
        while (const std::optional<int64_t> chunk = share.take(step == 0)) {
          const int64_t end = std::min(count_, (*chunk + 1) * chunk_size_);
          for (index = *chunk * chunk_size_; index < end; ++index) task_(index, seat);
          if (!stays(seat)) return;
        }
      }
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (failure_ && failed_task_ < index) return;
      failure_ = std::current_exception();
      failed_task_ = index;
    }
  }

  std::shared_ptr<Workers> workers_ = Workers::of_this_process();
  std::vector<Seat> seats_;
  Task task_;
  /// The caller's, if it is being traced.
  const TraceSpan* span_ = nullptr;
  int64_t count_ = 0;
  int64_t chunk_size_ = 1;
  int width_ = 1;
  std::atomic<bool> has_free_seats_ = false;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  int64_t failed_task_ = 0;
};

ThreadPool::ThreadPool(int threads)
    : size_(threads > 0 ? threads : available_cpus()), loop_(std::make_unique<Loop>(size_)) {}

ThreadPool::~ThreadPool() = default;

ThreadPool::Caller::Caller(ThreadPool& pool) : pool_(pool) {
  if (pool_.callers_ == 0) pool_.loop_->enter();
  ++pool_.callers_;
}

ThreadPool::Caller::~Caller() {
  if (--pool_.callers_ == 0) pool_.loop_->leave();
}

void ThreadPool::run(int64_t count, Task task) {
  if (count <= 1 || size_ == 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const Caller caller(*this);
  loop_->run(count, task);
}

}  // namespace isorun::runtime
