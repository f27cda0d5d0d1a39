// The pool of a machine that has one thread.
#include "runtime/device/thread_pool.h"

namespace isorun::runtime {

class ThreadPool::Team {};

ThreadPool::ThreadPool(int /*threads*/) : size_(1) {}
ThreadPool::~ThreadPool() = default;

ThreadPool::Caller::Caller(ThreadPool& pool) : pool_(pool) { ++pool_.callers_; }

ThreadPool::Caller::~Caller() { --pool_.callers_; }

void ThreadPool::run(int64_t count, Task task) {
  for (int64_t i = 0; i < count; ++i) task(i, 0);
}

}  // namespace isorun::runtime
