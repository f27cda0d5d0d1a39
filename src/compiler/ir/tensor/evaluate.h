#pragma once

#include "base/bytes.h"
#include "compiler/ir/expr/expr.h"

namespace isorun::compiler::tensor {

/// Writes `element` for every position of `axes` to `out`, in row-major order and at any alignment.
///
/// The extents are positive constants. `element` holds no Symbol, Variable or Math. A Load's one coordinate is an
/// offset in `sources[id]`; outside it, the Load gives zero. Loads at affine offsets run near the speed of memory,
/// whatever their strides. An axis that is divided by a factor of its extent counts as two.
void evaluate(std::span<const Expr> axes, const Expr& element, std::span<const Bytes> sources,
              std::span<std::byte> out);

}  // namespace isorun::compiler::tensor
