#pragma once

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::ops {

/// How a language model's next token is chosen. A setting is a list of one element, or of none where it is off, so that
/// the host knows which work to leave out.
struct TokenSampling {
  /// F32, positive. Without it the likeliest token is taken.
  Tensor temperature;
  /// I32: only so many of the likeliest tokens may be drawn, and those that tie with the last.
  Tensor top_k;
  /// F32: of those, only the likeliest that together reach this share of their probability.
  Tensor top_p;
  /// U32 [batch, 2]
  Tensor seeds;
};

/// I32 [batch]: a token for each row of `logits`, F32 [batch, vocabulary]. A draw follows from the row, its seed and
/// the I32 that `counter` gives for it, and from nothing else in the batch.
Tensor sample_tokens(Builder& b, const Tensor& logits, const TokenSampling& how,
                     FunctionRef<Expr(const Expr& row)> counter);

}  // namespace isorun::compiler::ops
