#pragma once

#include "base/json.h"
#include "runtime/session/session.h"

/// What a worker does for `isorun bench`.
namespace isorun::tools::worker {

/// Keeps this thread, and those that it starts, on these cores. Throws a DeviceError if one is not available.
void pin_to_cores(const std::vector<int>& cores);

/// The exact figures of a module with one executable.
Json counters_of(const module::Module& module);

/// Calls a session again and again, with inputs and outputs that stay on the device.
class Repeater {
 public:
  /// `inputs` are on the host. The session must outlive this.
  Repeater(runtime::Session& session, std::vector<runtime::Input> inputs);

  /// The time of each call, of at least one, until `seconds` have passed.
  std::vector<double> time(double seconds);
  /// The floating-point operations of a call.
  double flops();

 private:
  runtime::Session& session_;
  std::vector<runtime::Input> inputs_;
};

}  // namespace isorun::tools::worker
