#pragma once

#include "compiler/ir/expr/expr.h"

/// The orders in which reproducible code folds and sums. docs/using/numerics.md defines them, and other numbers would
/// give other bits.
namespace isorun::compiler {

/// The terms of a contraction that form one chain of multiply-adds.
inline constexpr int64_t kChainLength = 256;

/// The terms of a reduction that form one block, and the interleaved strands in which a block is folded.
inline constexpr int64_t kBlockLength = 4096;
inline constexpr int kStrands = 32;

/// False if `combiner` is known to give the same values in any order, but for the sign of a zero and the bits of a NaN.
bool is_order_sensitive(const Exprs& combiner);

}  // namespace isorun::compiler
