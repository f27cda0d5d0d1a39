#pragma once

#include <vector>

#include "runtime/drivers/streams/api.h"

namespace isorun::runtime::streams {

/// Events that a stream passes one after another. The context must outlive this, and be current in every call.
class Timeline {
 public:
  explicit Timeline(const Context& context) : context_(context) {}

  /// The caller has the stream record it.
  Event add_event();
  /// Waits for `stream`, and gives the seconds from each event to the next.
  std::vector<double> finish(Stream stream) const;

 private:
  const Context& context_;
  std::vector<Context::Owned<Event>> events_;
};

}  // namespace isorun::runtime::streams
