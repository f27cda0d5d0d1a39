#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/work.h"

namespace isorun {

void parallel_for(size_t count, int threads, FunctionRef<void(size_t)> task) {
  std::atomic<size_t> next = 0;
  // The last place is for a stop that comes while this thread only waits.
  std::vector<std::exception_ptr> failures(count + 1);
  const auto attempt = [&](size_t i) {
    try {
      WorkMeter::report();
      if (i < count) task(i);
    } catch (...) {
      failures[i] = std::current_exception();
      next = count;
    }
  };
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) attempt(i);
  };
  std::mutex mutex;
  std::condition_variable changed;
  size_t finished = 0;
  const auto help = [&, meter = WorkMeter::current()] {
    const WorkMeter::Scope scope(meter, false);
    work();
    const std::scoped_lock lock(mutex);
    ++finished;
    changed.notify_one();
  };
  std::vector<std::thread> workers;
  workers.reserve(std::max(threads, 1));
  try {
    for (int i = 1; i < threads && static_cast<size_t>(i) < count; ++i) workers.emplace_back(help);
  } catch (const std::system_error&) {
    // The process may have no more threads. Those that started share the work.
  }
  work();
  const auto wait_briefly = [&] {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, std::chrono::milliseconds(20), [&] { return finished == workers.size(); });
  };
  while (!wait_briefly()) attempt(count);
  for (std::thread& worker : workers) worker.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace isorun
