#pragma once

#include "runtime/device/host_function.h"

/// The work on strings and encoded images that models leave to the host. docs/internals/module-format.md defines each
/// function.
namespace isorun::runtime::host_functions {

/// A HostFunctionTable.
HostFunction prepare(std::string_view name, std::span<const std::string> attributes);

}  // namespace isorun::runtime::host_functions
