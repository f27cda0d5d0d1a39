#pragma once

#include "compiler/ir/tensor/nodes.h"

namespace isorun::compiler::passes {

/// A ReLU's output that is quantised to I8 has the zero point -128. This stores it as U8 with none, so that neither its
/// quantising nor the products that read it have one to account for. Views must have been inlined.
void store_activations_unsigned(tensor::Function& function);

}  // namespace isorun::compiler::passes
