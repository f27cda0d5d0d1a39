#include "runtime/drivers/streams/fence.h"

namespace isorun::runtime::streams {

EventFence::EventFence(std::shared_ptr<const Context> context) : context_(std::move(context)) {
  const Context::Scope scope(*context_);
  const Api& api = context_->api();
  Event event = nullptr;
  api.check(api.event_create(&event, kUntimedEvent), "create an event");
  event_ = context_->own(event, api.event_destroy);
}

void EventFence::record(Stream stream, StreamIdentity identity) {
  stream_ = identity;
  has_passed_ = false;
  context_->api().check(context_->api().event_record(event(), stream), "record an event");
}

void EventFence::hold_back(Stream stream, StreamIdentity identity) const {
  if (has_passed_ || (identity && identity == stream_)) return;
  const Context::Scope scope(*context_);
  context_->api().check(context_->api().stream_wait(stream, event(), 0), "order two streams");
}

bool EventFence::has_passed() const {
  if (has_passed_) return true;
  const Context::Scope scope(*context_);
  const Result result = context_->api().event_query(event());
  if (result == kNotReady) return false;
  context_->api().check(result, "finish the GPU's work");
  return has_passed_ = true;
}

void EventFence::wait() const {
  if (has_passed_) return;
  const Context::Scope scope(*context_);
  context_->api().check(context_->api().event_synchronize(event()), "finish the GPU's work");
  has_passed_ = true;
}

}  // namespace isorun::runtime::streams
