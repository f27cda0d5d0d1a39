#pragma once

#include <functional>
#include <string_view>

#include "base/host_tensor.h"

namespace isorun::runtime {

/// What a module::HostCall runs: work that no kernel can do, such as matching text or decoding an image. It has no
/// effects, and reports bad operands with a UserError.
using HostFunction = std::function<std::vector<HostTensor>(std::span<const HostTensor> operands)>;

/// Prepares the function of that name for one call's attributes. The result is empty if there is no such function.
using HostFunctionTable = HostFunction (*)(std::string_view name, std::span<const std::string> attributes);

}  // namespace isorun::runtime
