#include "base/work.h"

#include <utility>

namespace isorun {
namespace {

constexpr uint64_t kStepsBetweenReports = 4096;

struct ThreadState {
  WorkMeter* meter = nullptr;
  bool is_owner = false;
  uint64_t unreported = 0;
};

thread_local ThreadState thread_state;

}  // namespace

WorkMeter::Scope::Scope(WorkMeter* meter, bool is_owner)
    : outer_(thread_state.meter), was_owner_(thread_state.is_owner) {
  flush();
  thread_state = {meter, is_owner};
}

WorkMeter::Scope::~Scope() {
  flush();
  thread_state = {outer_, was_owner_};
}

uint64_t WorkMeter::steps() {
  flush();
  return steps_;
}

WorkMeter* WorkMeter::current() { return thread_state.meter; }

void WorkMeter::flush() {
  const uint64_t steps = std::exchange(thread_state.unreported, 0);
  if (thread_state.meter != nullptr) thread_state.meter->steps_ += steps;
}

void WorkMeter::report() {
  flush();
  WorkMeter* meter = thread_state.meter;
  if (meter == nullptr) return;
  if (meter->is_stopped_) std::rethrow_exception(meter->failure_);
  if (!thread_state.is_owner || !meter->checkpoint_) return;
  try {
    // The checkpoint may be a signal handler that starts other work.
    const Scope unmetered(nullptr, false);
    meter->checkpoint_();
  } catch (...) {
    meter->failure_ = std::current_exception();
    meter->is_stopped_ = true;
    throw;
  }
}

void count_work(uint64_t steps) {
  if ((thread_state.unreported += steps) >= kStepsBetweenReports) WorkMeter::report();
}

}  // namespace isorun
