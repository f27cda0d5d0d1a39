#pragma once

#include <optional>

#include "runtime/session/fault_flags.h"

namespace isorun::runtime {

/// The end of a run that was queued and not waited for. Any thread may use it.
class Completion {
 public:
  /// Until `fence` has passed, the run on `queue` uses `kept`, and may raise `flags`, which may be null.
  Completion(const Queue& queue, std::shared_ptr<const Fence> fence, std::vector<std::shared_ptr<Memory>> kept,
             std::shared_ptr<FaultFlags> flags)
      : queue_(&queue),
        is_bare_(kept.empty() && flags == nullptr),
        fence_(std::move(fence)),
        kept_(std::move(kept)),
        flags_(std::move(flags)) {}

  const Fence& fence() const { return *fence_; }
  /// Whether its end frees nothing and can report nothing, so that only a wait has any use for it.
  bool is_bare() const { return is_bare_; }
  /// Whether a wait for `later` does all that one for this would.
  bool is_covered_by(const Completion& later) const { return is_bare_ && queue_ == later.queue_; }

  /// Waits for the run, and throws if it has failed.
  void wait() { finish(true); }
  /// The same, but a failure that has been thrown before is passed over.
  void retire() { finish(false); }

 private:
  void finish(bool repeats_failure);

  const Queue* queue_;
  bool is_bare_;
  std::shared_ptr<const Fence> fence_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Memory>> kept_;
  std::shared_ptr<FaultFlags> flags_;
  std::optional<std::string> failure_;
};

}  // namespace isorun::runtime
