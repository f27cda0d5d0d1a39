#pragma once

#include "compiler/ir/tensor/nodes.h"
#include "compiler/schedule/cpu/dot_scheme.h"

namespace isorun::compiler::schedule {

/// Adds the launches for a contraction whose scheme uses tile registers.
void multiply_in_tiles(Contraction group, const DotScheme& scheme, const Target& target, Plan& plan);

/// Whether a convolution will run that way, over lines so long that it pads its windows at no extra cost.
bool takes_tiles(const tensor::Node& node, const Target& target);

}  // namespace isorun::compiler::schedule
