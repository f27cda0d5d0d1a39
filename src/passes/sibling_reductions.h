#pragma once

#include "tensor/ir.h"

namespace isorun::passes {

/// Makes one reduction of those that read the same elements and do not need each other, such as the mean of x and that
/// of its square.
void merge_sibling_reductions(tensor::Function& function);

}  // namespace isorun::passes
