#pragma once

#include <limits>

#include "compiler/ops/dimensions.h"

/// The steps of attention. Queries, keys and values are [batch, heads, length, head size], and scores are
/// [batch, query heads, queries, keys], in the compute type. Neighbouring query heads may share a key and value head.
namespace isorun::compiler::ops {

/// From and to [batch, length, heads * head size].
Tensor split_heads(Builder& b, const Tensor& x, const Expr& heads);
Tensor merge_heads(Builder& b, const Tensor& x);

/// `past`, which may be undefined, followed by `fresh` along the length.
Tensor extend_cache(Builder& b, const Tensor& past, const Tensor& fresh);

/// `cache` with `fresh` written over its rows from the one that `start` gives for each sample. They must fit.
Tensor write_cache(Builder& b, const Tensor& cache, const Tensor& fresh, FunctionRef<Expr(const Position&)> start);

/// The products of queries and keys, times `scale`, or if that is 0 over the root of the head size.
Tensor attention_scores(Builder& b, const Tensor& queries, const Tensor& keys, double scale);

/// cap * tanh(scores / cap), if `cap` is positive.
Tensor soft_cap(Builder& b, const Tensor& scores, double cap);

/// Adds `bias`, which is broadcast and may be undefined. A Bool one hides the scores where it is false.
Tensor add_score_bias(Builder& b, const Tensor& scores, const Tensor& bias);

/// Adds `penalty` to the scores that are not seen.
Tensor hide_scores(Builder& b, const Tensor& scores, FunctionRef<Expr(const Position&)> is_seen,
                   double penalty = -std::numeric_limits<double>::infinity());

/// The softmax over the keys. `sinks`, if defined, holds one more score for each head, whose share is dropped.
Tensor attention_weights(Builder& b, const Tensor& scores, const Tensor& sinks = {});

/// `weights` with zeros, not NaN, for the queries whose `scores` hide every key.
Tensor zero_fully_masked_rows(Builder& b, const Tensor& weights, const Tensor& scores);

/// The weighted sums of `values`, in their type. Rows for which `is_filled`, if given, does not hold are never read:
/// the unused ones of a cache may hold anything.
Tensor mix_values(Builder& b, const Tensor& weights, const Tensor& values,
                  FunctionRef<Expr(const Position&)> is_filled = {});

/// Turns pairs of elements at the start of each head by angles whose cosines and sines are [batch, length, pairs],
/// where the batch may be 1. A pair's elements are neighbours if `interleaved`, else `pairs` apart.
Tensor rotate_pairs(Builder& b, const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

/// Attention through a state, [batch, value heads, key size, value size], that each step decays, writes and reads.
/// Neighbouring value heads may share a key head, and a query head.
struct LinearAttention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  /// The rest may be undefined.
  Tensor state;
  /// [batch, value heads, length, key size or 1]: the logarithm of the share of the state that a step keeps.
  Tensor decay;
  /// [batch, value heads or 1, length, 1]. With it, a step writes this share of the state's error for its key.
  Tensor rate;
  /// As for attention_scores.
  double scale = 0;
  bool keeps_every_state = false;
};

/// Gives the outputs, the last state, and if they are kept those of all steps, with the length in dimension 1.
Tensors linear_attention(Builder& b, const LinearAttention& layer);

}  // namespace isorun::compiler::ops
