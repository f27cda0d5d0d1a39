#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "base/os/program.h"

namespace isorun::runtime {

/// A mutex that fails where a plain one would wait for ever: in the thread that holds it, as when a signal handler
/// calls back into a run, and in the child of a fork that caught it held.
class Turn {
 public:
  void lock();
  void unlock();

 private:
  void lock_after_fork();

  std::mutex mutex_;
  std::atomic<std::thread::id> thread_;
  /// The last process to hold it.
  std::atomic<int> process_ = os::process_id();
};

}  // namespace isorun::runtime
