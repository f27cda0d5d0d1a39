#pragma once

#include <functional>

#include "runtime/device/device.h"
#include "runtime/drivers/streams/api.h"

namespace isorun::runtime::streams {

using ProgramLoader = std::function<std::unique_ptr<runtime::Program>(const module::Code& code)>;

/// A GPU whose memory comes from `context`.
std::shared_ptr<Device> create_device(DeviceInfo info, std::shared_ptr<const Context> context, ProgramLoader load);

}  // namespace isorun::runtime::streams
