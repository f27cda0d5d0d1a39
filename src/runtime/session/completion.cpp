#include "runtime/session/completion.h"

#include <utility>

namespace isorun::runtime {

void Completion::finish(bool repeats_failure) {
  fence_->wait();
  const std::lock_guard lock(mutex_);
  kept_.clear();
  const std::shared_ptr<FaultFlags> flags = std::exchange(flags_, nullptr);
  if (flags) {
    failure_ = flags->find_fault(nullptr);
    flags->lower_all(nullptr);
  }
  if (failure_ && (flags || repeats_failure)) user_error("a queued run has failed: {}", *failure_);
}

}  // namespace isorun::runtime
