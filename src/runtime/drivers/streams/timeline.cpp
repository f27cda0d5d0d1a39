#include "runtime/drivers/streams/timeline.h"

namespace isorun::runtime::streams {

Event Timeline::add_event() {
  const Api& api = context_.api();
  Event event = nullptr;
  api.check(api.event_create(&event, 0), "create an event");
  events_.push_back(context_.own(event, api.event_destroy));
  return event;
}

std::vector<double> Timeline::finish(Stream stream) const {
  const Api& api = context_.api();
  api.check(api.stream_synchronize(stream), "finish the GPU's work");
  std::vector<double> seconds;
  for (size_t i = 1; i < events_.size(); ++i) {
    float milliseconds = 0;
    api.check(api.event_elapsed(&milliseconds, events_[i - 1].get(), events_[i].get()), "read a kernel's time");
    seconds.push_back(milliseconds * 1e-3);
  }
  return seconds;
}

}  // namespace isorun::runtime::streams
