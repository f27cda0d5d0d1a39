#pragma once

#include "format/module/trial.h"
#include "runtime/device/device.h"

namespace isorun::runtime {

/// Times trials on `device`, or if that is null on the first device of this machine that runs their code. The timer
/// throws a DeviceError if there is none.
module::TrialTimer trial_timer(std::shared_ptr<Device> device, const DeviceOptions& options);

}  // namespace isorun::runtime
