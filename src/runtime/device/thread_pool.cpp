#include "runtime/device/thread_pool.h"

#include <algorithm>
#include <chrono>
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

/// How long a worker keeps its seat while no loop comes.
constexpr std::chrono::microseconds kLingerTime{200};

/// A range of fewer than 256 chunks, which its owner takes from the front and others from the back. It is full again
/// for each new loop, so that starting one touches no share.
class Share {
 public:
  /// Gives a place in the range. A thread that is late for its `loop` gets none.
  std::optional<int64_t> take(uint64_t loop, int64_t size, bool from_front) {
    uint64_t state = state_.load(std::memory_order_relaxed);
    while (state >> 16 <= loop) {
      const uint64_t now = std::max(state, loop << 16);
      const auto front = static_cast<uint8_t>(now);
      const auto back = static_cast<uint8_t>(now >> 8);
      if (front + back == size) break;
      if (state_.compare_exchange_weak(state, now + (from_front ? 1 : 1 << 8), std::memory_order_relaxed))
        return from_front ? front : size - 1 - back;
    }
    return std::nullopt;
  }

 private:
  /// The loop's number, and then the chunks taken from the back and from the front.
  std::atomic<uint64_t> state_ = 0;
};

}  // namespace

/// Workers stay seated from one loop to the next, so that a single store starts them all. A loop ends when its chunks
/// are done, wherever the workers are.
class ThreadPool::Team {
 public:
  explicit Team(int size) : seats_(size) {
    for (Seat& seat : seats_) seat.team = this;
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    if (!workers_->is_in_this_process()) return;
    for (Seat& seat : seats_) workers_->withdraw(seat.worker, seat);
  }

  void enter() {
    if (!workers_->is_in_this_process()) {
      workers_ = Workers::of_this_process();
      for (Seat& seat : seats_) seat.is_done = true;
    }
    workers_->count_callers(1);
    is_open_.store(true, std::memory_order_relaxed);
  }

  void leave() {
    is_open_.store(false, std::memory_order_relaxed);
    workers_->count_callers(-1);
  }

  void run(int64_t count, Task task) {
    task_ = task;
    span_ = TraceSpan::innermost();
    // With an odd version, a worker knows that the count may be another loop's.
    const uint64_t version = version_.load(std::memory_order_relaxed);
    version_.store(version + 1, std::memory_order_relaxed);
    count_.store(count, std::memory_order_release);
    version_ = version + 2;
    const Loop loop = describe(version + 2, count);
    fill_seats(loop.width);
    work(loop, 0);
    all_chunks_ += loop.chunks;
    const auto is_finished = [&] {
      int64_t finished = 0;
      for (const Seat& seat : seats_) finished += seat.finished.load(std::memory_order_acquire);
      return finished == all_chunks_;
    };
    while (!spin_briefly(is_finished)) continue;
    if (!failure_) return;
    failed_task_ = INT64_MAX;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  /// A thread's place in the team. The first is the caller's.
  struct alignas(kCacheLine) Seat final : Workers::Job {
    void run() noexcept override { team->serve(static_cast<int>(this - team->seats_.data())); }

    Team* team = nullptr;
    int worker = 0;
    /// Set before the worker's last look for a new loop. Either it sees that loop, or the caller sees this.
    std::atomic<bool> is_leaving = false;
    alignas(kCacheLine) Share share;
    /// The chunks that were done in this seat, in all loops.
    alignas(kCacheLine) std::atomic<int64_t> finished = 0;
  };

  struct Loop {
    uint64_t version;
    int64_t count;
    int width;
    int64_t chunk_size;
    int64_t chunks;
  };

  Loop describe(uint64_t version, int64_t count) const {
    const int width = static_cast<int>(std::min<int64_t>(count, std::ssize(seats_)));
    const int64_t chunk_size = std::max<int64_t>(1, count / (width * kChunksPerThread));
    return {version, count, width, chunk_size, (count + chunk_size - 1) / chunk_size};
  }

  int allowed_workers() const { return workers_->allowed(static_cast<int>(seats_.size())); }

  /// A caller who is alone seats each worker where it sat before, and so near the data in its cache.
  void fill_seats(int width) {
    const int allowed = allowed_workers();
    bool is_short = false;
    for (int i = 1; i < width && !is_short; ++i) {
      Seat& seat = seats_[i];
      while (!spin_briefly([&] { return !seat.is_leaving || seat.is_done.load(std::memory_order_acquire); })) continue;
      if (!seat.is_done.load(std::memory_order_acquire)) continue;
      seat.is_leaving.store(false, std::memory_order_relaxed);
      is_short = true;
      for (int tried = 0; tried < allowed && is_short; ++tried)
        is_short = !workers_->offer(seat.worker = (i - 1 + tried) % allowed, seat);
    }
    if (is_short != has_free_seats_.load(std::memory_order_relaxed))
      has_free_seats_.store(is_short, std::memory_order_relaxed);
  }

  /// A worker makes way for other callers, and the caller takes on workers that have become free.
  bool stays(int seat, int width) {
    if (seat == 0) {
      if (has_free_seats_.load(std::memory_order_relaxed)) fill_seats(width);
      return true;
    }
    if (seats_[seat].worker < allowed_workers()) return true;
    has_free_seats_.store(true, std::memory_order_relaxed);
    return false;
  }

  /// Whether a loop after that of version `served` has started.
  bool has_news(uint64_t served) const { return version_ >= served + 2; }

  bool await_news(uint64_t served, int seat) {
    const auto deadline = std::chrono::steady_clock::now() + kLingerTime;
    const auto is_over = [&] { return has_news(served) || !is_open_.load(std::memory_order_relaxed); };
    while (!spin_briefly(is_over) && std::chrono::steady_clock::now() < deadline && stays(seat, 0)) continue;
    if (has_news(served)) return true;
    seats_[seat].is_leaving = true;
    if (!has_news(served)) return false;
    seats_[seat].is_leaving = false;
    return true;
  }

  void serve(int seat) {
    for (uint64_t served = 0; await_news(served, seat) && stays(seat, 0);) {
      const uint64_t version = version_.load(std::memory_order_acquire);
      const int64_t count = count_.load(std::memory_order_acquire);
      if (version % 2 != 0 || version != version_.load(std::memory_order_relaxed)) continue;
      served = version;
      if (seat < count) work(describe(version, count), seat);
    }
    seats_[seat].is_leaving = true;
    has_free_seats_.store(true, std::memory_order_relaxed);
  }

  void work(const Loop& loop, int seat) {
    bool goes_on = true;
    for (int step = 0; step < loop.width && goes_on; ++step) {
      const int owner = (seat + step) % loop.width;
      const int64_t first = loop.chunks * owner / loop.width;
      const int64_t size = loop.chunks * (owner + 1) / loop.width - first;
      int64_t taken = 0;
      // What the caller has set stays valid only while this thread has chunks to report.
      std::optional<TraceSpan> span;
      while (const std::optional<int64_t> place =
                 goes_on ? seats_[owner].share.take(loop.version, size, step == 0) : std::nullopt) {
        if (taken++ == 0 && seat != 0 && span_ != nullptr) span.emplace(span_->trace(), span_->event());
        const int64_t start = (first + *place) * loop.chunk_size;
        run_tasks(start, std::min(loop.count, start + loop.chunk_size), seat);
        goes_on = stays(seat, loop.width);
      }
      span.reset();
      std::atomic<int64_t>& finished = seats_[seat].finished;
      if (taken > 0) finished.store(finished.load(std::memory_order_relaxed) + taken, std::memory_order_release);
    }
  }

  void run_tasks(int64_t index, int64_t end, int seat) {
    if (index > failed_task_.load(std::memory_order_relaxed)) return;
    try {
      for (; index < end; ++index) task_(index, seat);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (failed_task_ < index) return;
      failure_ = std::current_exception();
      failed_task_ = index;
    }
  }

  std::shared_ptr<Workers> workers_ = Workers::of_this_process();
  std::vector<Seat> seats_;
  std::atomic<bool> has_free_seats_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::atomic<int64_t> failed_task_ = INT64_MAX;

  /// Seated workers watch this line. The version grows by two with each loop.
  alignas(kCacheLine) std::atomic<uint64_t> version_ = 0;
  std::atomic<int64_t> count_ = 0;
  /// Whether there is a caller.
  std::atomic<bool> is_open_ = false;
  Task task_;
  /// The caller's, if it is being traced.
  const TraceSpan* span_ = nullptr;

  alignas(kCacheLine) int64_t all_chunks_ = 0;
};

ThreadPool::ThreadPool(int threads)
    : size_(threads > 0 ? threads : available_cpus()), team_(std::make_unique<Team>(size_)) {}

ThreadPool::~ThreadPool() = default;

ThreadPool::Caller::Caller(ThreadPool& pool) : pool_(pool) {
  if (pool_.callers_ == 0) pool_.team_->enter();
  ++pool_.callers_;
}

ThreadPool::Caller::~Caller() {
  if (--pool_.callers_ == 0) pool_.team_->leave();
}

void ThreadPool::run(int64_t count, Task task) {
  if (count <= 1 || size_ == 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const Caller caller(*this);
  team_->run(count, task);
}

}  // namespace isorun::runtime
