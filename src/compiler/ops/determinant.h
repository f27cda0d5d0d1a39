#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// Of the square matrices in the last two dimensions, by elimination with partial pivoting.
Tensor determinant(Builder& b, const Tensor& x);

}  // namespace isorun::compiler::ops
