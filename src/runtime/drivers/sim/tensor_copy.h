#pragma once

#include <span>

#include "format/target/tensor_map.h"
#include "runtime/drivers/sim/memory.h"

namespace isorun::runtime {

/// Does Kernel IR's TensorCopy from the memory `source`, and writes the box to `lines`.
void copy_box(const TensorMap& map, const TensorMap::Tensor& tensor, std::span<const int64_t> coordinates,
              CheckedMemory& memory, uint32_t source, int thread, std::byte* lines);

}  // namespace isorun::runtime
