#pragma once

#include "compiler/schedule/gpu/attention_tiling.h"

namespace isorun::compiler::schedule {

/// Whether `target` has cooperative matrices of `type`, and the shared memory for keys and values of these sizes.
bool can_attend_cooperatively(DType type, int64_t key_size, int64_t value_size, const Target& target);

void attend_cooperatively(const Group& group, const Attention& attention, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
