#pragma once

#include "compiler/schedule/stages.h"

/// The arithmetic of a softmax that meets its scores a block at a time, which all attention kernels share.
namespace isorun::compiler::schedule {

/// Rows are the axes whose points share their keys and values, and columns run along a value.
ContractAxes classify_attention_axes(const Attention& group);

inline Expr f32_constant(double value) { return constant(DType::F32, value); }

/// The score of a key that has no weight.
Expr hidden_score();

/// What to subtract from scores whose greatest is `peak`.
Expr offset_for(const Expr& peak);

/// An element of the result: `weighted` if its row's `total` of exponentials is positive.
Expr output_or_default(const Attention& group, const Expr& weighted, const Expr& total);

}  // namespace isorun::compiler::schedule
