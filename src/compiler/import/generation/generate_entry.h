#pragma once

#include "compiler/interface/import_options.h"
#include "compiler/ops/dimensions.h"

/// The entry point "generate" of a language model, whatever its format. See format/module/generation.h.
namespace isorun::compiler::import {

/// A tensor of keys or values, [batch, heads, context, head size].
struct CacheTensor {
  std::string name;
  DType type = DType::F16;
  int64_t heads = 0;
  int64_t head_size = 0;
};

/// What a generator must know of a decoder.
struct DecoderTraits {
  std::vector<CacheTensor> cache;
  /// One of the values of module::generation::kCacheKey.
  std::string_view cache_kind;
  /// The context that the model was trained for, and the most that it can take; 0 for what is not known.
  int64_t usual_context = 0;
  int64_t longest_context = 0;
  /// Of the weights that one token reads.
  uint64_t weight_bytes = 0;
  std::vector<int64_t> stop_tokens;
};

/// What one run gives a decoder.
struct DecoderStep {
  /// Whether the cache has room for the whole context. Otherwise it holds just the tokens so far.
  bool has_fixed_cache = true;
  /// I32 [batch, sequence]. Each row is padded at its end if the cache is fixed, and otherwise at its start.
  tensor::Tensor tokens;
  /// I32 [batch]: how many of a row's tokens are no padding, and how many of its tokens the cache holds.
  tensor::Tensor counts;
  tensor::Tensor lengths;
  tensor::Tensors cache;
  /// What `at_positions` has given, by table.
  mutable std::map<tensor::ValueId, tensor::Tensor> rows_of_tables;

  const Expr& batch() const { return tokens.shape[0]; }
  const Expr& sequence() const { return tokens.shape[1]; }
  const Expr& context() const { return cache[0].shape[2]; }

  /// The row of a fixed cache that takes the first of a sample's tokens. All of them fit, whatever `lengths` holds.
  Expr start(const Expr& sample) const;
  /// Of `x`, [batch, sequence, width], the row of each sample's last token, as [batch, 1, width].
  tensor::Tensor last_rows(tensor::Builder& b, const tensor::Tensor& x) const;
  /// [batch, sequence, columns]: the rows of `table` at the positions of the tokens in a fixed cache. Layers that
  /// share a table share the result.
  tensor::Tensor at_positions(tensor::Builder& b, const tensor::Tensor& table) const;
  /// Tensors of a fixed cache with the `fresh` rows for each, which have one shape, written in place by one kernel.
  tensor::Tensors write(tensor::Builder& b, const tensor::Tensors& past, const tensor::Tensors& fresh) const;
};

struct DecoderStepResult {
  /// F32 [batch, vocabulary], for each row's last token.
  tensor::Tensor logits;
  tensor::Tensors cache;
};

using DecoderStepBuilder = FunctionRef<DecoderStepResult(tensor::Builder&, const DecoderStep&)>;

/// Appends the specializations of the entry point, each of which calls `build` and samples from its logits. The
/// options may fix the dimensions "batch" and "context".
void add_generate_entry(tensor::Program& program, const Options& options, const DecoderTraits& traits,
                        DecoderStepBuilder build);

}  // namespace isorun::compiler::import
