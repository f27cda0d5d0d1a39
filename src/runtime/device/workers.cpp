#include "runtime/device/workers.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/os/program.h"
#include "runtime/device/host_limits.h"

namespace isorun::runtime {
namespace {

/// Longer than the serial gaps inside one model run, and short enough not to matter between runs.
constexpr std::chrono::microseconds kSpinTime{400};

}  // namespace

/// How callers hand jobs to one worker. An offer that has not been accepted can be withdrawn.
class alignas(kCacheLine) Workers::Mailbox {
 public:
  bool offer(Job& job) { return post(reinterpret_cast<uintptr_t>(&job)); }
  bool withdraw(Job& job) { return change(reinterpret_cast<uintptr_t>(&job), kIdle); }

  /// No caller is left by now.
  void stop() { post(kStopped); }

  void serve() {
    for (uintptr_t mail = await(); mail != kStopped; mail = await()) {
      if (!change(mail, kWorking)) continue;
      Job& job = *reinterpret_cast<Job*>(mail);
      job.run();
      // In this order, so that the caller's next loop finds the worker free.
      state_.store(kIdle, std::memory_order_release);
      job.is_done.store(true, std::memory_order_release);
    }
  }

 private:
  /// Any other state is the address of a job on offer.
  enum : uintptr_t { kIdle, kAsleep, kWorking, kStopped };

  bool change(uintptr_t from, uintptr_t to) { return state_.compare_exchange_strong(from, to); }

  bool post(uintptr_t mail) {
    for (uintptr_t seen = kIdle; seen == kIdle || seen == kAsleep;) {
      if (!state_.compare_exchange_weak(seen, mail)) continue;
      if (seen == kAsleep) {
        ++bell_;
        bell_.notify_one();
      }
      return true;
    }
    return false;
  }

  uintptr_t await() {
    uintptr_t mail = kIdle;
    auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_briefly([&] { return (mail = state_.load(std::memory_order_relaxed)) != kIdle; })) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      const int rings = bell_;
      if (change(kIdle, kAsleep)) bell_.wait(rings);
      deadline = std::chrono::steady_clock::now() + kSpinTime;
    }
    return mail;
  }

  std::atomic<uintptr_t> state_ = kIdle;
  std::atomic<int> bell_ = 0;
};

std::shared_ptr<Workers> Workers::of_this_process() {
  struct Registry {
    int process = os::process_id();
    std::mutex mutex;
    std::weak_ptr<Workers> workers;
  };
  // Each process makes its own, since a fork may have caught the parent's locked.
  static std::atomic<Registry*> current = nullptr;
  Registry* registry = current;
  while (registry == nullptr || registry->process != os::process_id()) {
    auto fresh = std::make_unique<Registry>();
    if (current.compare_exchange_strong(registry, fresh.get())) registry = fresh.release();
  }
  const std::lock_guard lock(registry->mutex);
  std::shared_ptr<Workers> workers = registry->workers.lock();
  // A child can neither stop nor join its parent's threads.
  const auto destroy = [](Workers* old) {
    if (old->is_in_this_process()) delete old;
  };
  if (!workers) registry->workers = workers = {new Workers, destroy};
  return workers;
}

Workers::Workers() : process_(os::process_id()), mailboxes_(kMaxThreads) {}

Workers::~Workers() {
  for (int worker = 0; worker < started_; ++worker) mailboxes_[worker]->stop();
  for (std::thread& thread : threads_) thread.join();
}

bool Workers::is_in_this_process() const { return process_ == os::process_id(); }

int Workers::allowed(int threads) {
  const int callers = callers_.load(std::memory_order_relaxed);
  if (callers <= 1) return threads - 1;
  if (cpus_.load(std::memory_order_relaxed) == 0) cpus_ = available_cpus();
  return std::min(std::max(cpus_.load(std::memory_order_relaxed), threads) - callers, kMaxThreads);
}

void Workers::start(int count) {
  const std::lock_guard lock(mutex_);
  for (int worker = started_; worker < count; ++worker) {
    mailboxes_[worker] = std::make_unique<Mailbox>();
    try {
      threads_.emplace_back([mailbox = mailboxes_[worker].get()] { mailbox->serve(); });
    } catch (const std::system_error&) {
      // The process may have no more threads. Offers to the missing ones are withdrawn in the end.
    }
    started_.store(worker + 1, std::memory_order_release);
  }
}

bool Workers::offer(int worker, Job& job) {
  if (worker >= started_.load(std::memory_order_acquire)) start(worker + 1);
  job.is_done.store(false, std::memory_order_relaxed);
  if (mailboxes_[worker]->offer(job)) return true;
  job.is_done.store(true, std::memory_order_relaxed);
  return false;
}

void Workers::withdraw(int worker, Job& job) {
  const auto is_done = [&] { return job.is_done.load(std::memory_order_acquire); };
  if (is_done()) return;
  if (mailboxes_[worker]->withdraw(job)) return job.is_done.store(true, std::memory_order_relaxed);
  while (!spin_briefly(is_done)) continue;
}

}  // namespace isorun::runtime
