#pragma once

#include <vector>

#include "runtime/device/device.h"

namespace isorun::runtime {

/// For each dispatch of `batch`, the earlier ones that it must wait for, in ascending order. Two dispatches conflict if
/// one writes a byte that the other reads or writes. An order that follows from the others is left out.
std::vector<std::vector<int32_t>> direct_predecessors(const Batch& batch, const module::Code& code);

/// A quick test that two batches of the same kernels have the same hazards: their buffers differ only in a few blocks
/// that have taken others' places, and in the sizes of ranges that all start where their block does.
bool have_same_hazards(std::span<const Range> before, std::span<const Range> after);

}  // namespace isorun::runtime
