#include "runtime/session/turn.h"

#include "base/error.h"
#include "base/stopwatch.h"

namespace isorun::runtime {

void Turn::lock() {
  if (thread_.load(std::memory_order_relaxed) == std::this_thread::get_id())
    user_error("the session cannot be used from within its own run");
  if (process_ == os::process_id()) {
    mutex_.lock();
  } else {
    lock_after_fork();
    process_ = os::process_id();
  }
  thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

void Turn::unlock() {
  thread_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
}

void Turn::lock_after_fork() {
  // Another thread of the child may be taking its first turn, and will have said so in a moment.
  for (const Stopwatch waited; waited.seconds() < 1; std::this_thread::yield()) {
    if (mutex_.try_lock()) return;
    if (process_ == os::process_id()) return mutex_.lock();
  }
  user_error("the process forked while another thread was running this session; make a new session in the child");
}

}  // namespace isorun::runtime
