#pragma once

#include "runtime/device/host_function.h"

namespace isorun::api {

/// A runtime::HostFunctionTable. The functions are in a library of their own, which is opened only now, so that a
/// program whose models match no text and decode no image needs none of the system's libraries for that.
runtime::HostFunction prepare_host_function(std::string_view name, std::span<const std::string> attributes);

}  // namespace isorun::api
