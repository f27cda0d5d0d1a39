#pragma once

#include <cstdint>
#include <limits>

namespace isorun {

/// A fault flag is an I32 by which kernels tell the host of a bad element, such as an index out of range. It holds this
/// until one stores the element there, saturated.
inline constexpr int32_t kNoFault = std::numeric_limits<int32_t>::min();

}  // namespace isorun
