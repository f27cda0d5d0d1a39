#pragma once

#include <atomic>
#include <optional>

#include "runtime/device/device.h"
#include "runtime/drivers/streams/api.h"

namespace isorun::runtime::streams {

/// See Api::stream_identify. Nothing if it is not known.
using StreamIdentity = std::optional<uint64_t>;

/// An event. It counts as passed until it is recorded.
class EventFence final : public Fence {
 public:
  explicit EventFence(std::shared_ptr<const Context> context);

  Event event() const { return event_.get(); }

  /// The context must be current, and no other thread may be using the fence.
  void record(Stream stream, StreamIdentity identity = {});
  /// Has nothing to do if this is known to have passed, or was recorded on that very stream.
  void hold_back(Stream stream, StreamIdentity identity = {}) const;

  bool has_passed() const override;
  void wait() const override;

 private:
  std::shared_ptr<const Context> context_;
  Context::Owned<Event> event_;
  StreamIdentity stream_;
  /// Set once the driver has said so, which saves asking again.
  mutable std::atomic<bool> has_passed_ = false;
};

}  // namespace isorun::runtime::streams
