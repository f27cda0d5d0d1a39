#include "runtime/drivers/streams/fence.h"

namespace isorun::runtime::streams {

EventFence::EventFence(std::shared_ptr<const Context> context) : context_(std::move(context)) {
  const Context::Scope scope(*context_);
  const Api& api = context_->api();
  Event event = nullptr;
  api.check(api.event_create(&event, kUntimedEvent), "create an event");
  event_ = context_->own(event, api.event_destroy);
}

void EventFence::record(Stream stream) {
  context_->api().check(context_->api().event_record(event(), stream), "record an event");
}

void EventFence::hold_back(Stream stream) const {
  const Context::Scope scope(*context_);

  context_->api().check(context_->api().stream_wait(stream, event(), 0), "order two streams");
}

bool EventFence::has_passed() const {
  const Context::Scope scope(*context_);
  const Result result = context_->api().event_query(event());
  if (result != kNotReady) context_->api().check(result, "finish the GPU's work");
  return result == kSuccess;
}

void EventFence::wait() const {
  const Context::Scope scope(*context_);
  context_->api().check(context_->api().event_synchronize(event()), "finish the GPU's work");
}

}  // namespace isorun::runtime::streams
