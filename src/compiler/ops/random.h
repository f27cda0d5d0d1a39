#pragma once

#include "compiler/ops/dimensions.h"

/// Random numbers from the Threefry-2x32 cipher. An element follows from the key and its own offset alone, so it is
/// computed in parallel, and is the same on every device.
namespace isorun::compiler::ops {

/// Two U32 scalars, which may come from data.
struct RandomKey {
  Expr seed;
  Expr draw;
};

/// The variable that a session fills with its seed.
tensor::Variable seed_variable();
/// `key` changed by the seed in variable number `variable`. A seed of 0 leaves it as it is.
RandomKey with_session_seed(Builder& b, int variable, const RandomKey& key);

/// 64 random bits for each value of `counter`, a U64.
Expr random_bits(const RandomKey& key, const Expr& counter);

/// The four words, as U32, that the Philox-4x32 cipher makes of a U64 key and the two U64 halves of a counter.
Exprs philox_block(const Expr& key, const Expr& low, const Expr& high);

/// From 0 up to, not including, 1. The type is F64 if `type` is, else F32, as for the next.
Tensor random_uniform(Builder& b, const RandomKey& key, DType type, const Shape& shape);

/// With mean 0 and variance 1.
Tensor random_normal(Builder& b, const RandomKey& key, DType type, const Shape& shape);

/// [batch, count]: classes drawn with the probabilities that the softmax of `logits`, [batch, classes], gives.
Tensor random_classes(Builder& b, const RandomKey& key, const Tensor& logits, const Expr& count);

}  // namespace isorun::compiler::ops
