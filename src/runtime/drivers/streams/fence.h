#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/streams/api.h"

namespace isorun::runtime::streams {

/// An event. It counts as passed until it is recorded.
class EventFence final : public Fence {
 public:
  explicit EventFence(std::shared_ptr<const Context> context);

  Event event() const { return event_.get(); }

  /// The context must be current.
  void record(Stream stream);
  void hold_back(Stream stream) const;

  bool has_passed() const override;
  void wait() const override;

 private:
  std::shared_ptr<const Context> context_;
  Context::Owned<Event> event_;
};

}  // namespace isorun::runtime::streams
