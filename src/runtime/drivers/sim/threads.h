#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"

namespace isorun::runtime {

/// Where each thread of a group is in the code. Those that are least far run together and the others wait, so threads
/// that part at a branch or a loop meet again at its end. Threads that are blocked do not count.
class Threads {
 public:
  /// Consecutive threads.
  struct Run {
    int first;
    int count;
  };

  void start(int threads, size_t place);

  /// The instruction that the active threads are at.
  size_t place() const { return place_; }
  std::span<const Run> active() const { return active_; }
  bool all_active() const { return active_[0].count == std::ssize(places_); }

  template <typename Visit>
  void each_active(const Visit& visit) const {
    for (const Run& run : active_) {
      for (int thread = run.first; thread < run.first + run.count; ++thread) visit(thread);
    }
  }

  /// Moves the active threads to the next instruction.
  void advance() {
    if (++place_ == next_waiting_) jump(place_, [](int) { return true; });
  }

  /// Moves the active threads for which `taken` holds to `target`, and the others to the next instruction.
  void jump(size_t target, FunctionRef<bool(int)> taken);

  /// Moves on the active threads but those for which `blocks` holds. False if no thread can run now.
  bool block(FunctionRef<bool(int)> blocks);
  /// Moves the active threads on, and lets the blocked ones try their instruction again.
  void advance_and_wake();
  /// -1 if there is none.
  int first_blocked() const;

 private:
  void choose_active();

  /// By thread. Those of the active threads are out of date.
  std::vector<size_t> places_;
  std::vector<bool> blocked_;
  std::vector<Run> active_;
  size_t place_ = 0;
  size_t next_waiting_ = 0;
};

}  // namespace isorun::runtime
