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

struct CacheLayout {
  std::vector<CacheTensor> tensors;
  /// One of the values of module::generation::kCacheKey.
  std::string_view kind;
};

/// What one run gives a decoder.
struct DecoderStep {
  /// I32 [batch, sequence]. Each row is padded at its end.
  tensor::Tensor tokens;
  /// I32 [batch]: how many of a row's tokens are no padding, and how many of its tokens the cache holds.
  tensor::Tensor counts;
  tensor::Tensor lengths;
  tensor::Tensors cache;

  const Expr& batch() const { return tokens.shape[0]; }
  const Expr& sequence() const { return tokens.shape[1]; }
  const Expr& context() const { return cache[0].shape[2]; }

  /// The row of a fixed cache that takes the first of a sample's tokens. All of them fit, whatever `lengths` holds.
  Expr start(const Expr& sample) const;
  /// The place in `tokens` of a sample's last one.
  Expr last(const Expr& sample) const;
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
void add_generate_entry(tensor::Program& program, const Options& options, const CacheLayout& layout,
                        DecoderStepBuilder build);

}  // namespace isorun::compiler::import
