#pragma once

#include "runtime/device/host_function.h"

/// The work on strings and encoded images that models leave to the host. docs/module-format.md defines each function.
namespace isorun::host_functions {

/// A runtime::HostFunctionTable.
runtime::HostFunction prepare(std::string_view name, std::span<const std::string> attributes);

}  // namespace isorun::host_functions
