#pragma once

#include "runtime/device/device.h"
#include "runtime/drivers/device_name.h"

namespace isorun::api {

/// Opens a device, or gives the GPU that another session of this process has open. Opening a GPU is slow, and sessions
/// on one take each other's tensors without a copy.
std::shared_ptr<runtime::Device> shared_device(const runtime::DeviceName& name, int threads);

}  // namespace isorun::api
