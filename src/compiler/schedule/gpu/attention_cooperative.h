#pragma once

#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// Whether `target` has cooperative matrices of `type`, and the shared memory for keys and values of these sizes.
bool can_attend_cooperatively(DType type, int64_t key_size, int64_t value_size, const Target& target);

Candidates attend_cooperatively(const Attention& group, const AttentionOperands& attention, const Target& target,
                                size_t most);

}  // namespace isorun::compiler::schedule
