#pragma once

#include "compiler/import/litert/node_context.h"

/// What convolutions and matrix products share: how floats, quantised integers and a mix of the two are multiplied.
namespace isorun::compiler::import::litert {

struct Product {
  /// Places among the node's inputs. The bias may be absent.
  size_t input = 0;
  size_t weights = 1;
  size_t bias = 2;

  /// For float inputs and quantised weights: how many of the input's last dimensions share a scale, and whether they
  /// get a zero point too.
  int sample_rank = 1;
  bool is_asymmetric = false;

  /// Integer sums are scaled in F64 and rounded once, as the reference kernel of FULLY_CONNECTED does; otherwise by a
  /// Multiplier.
  bool scales_in_f64 = false;
  /// The product of a lone pair of scales is rounded to F32 first.
  bool rounds_scales = false;
};

/// Gives sums of `type`, with the channels of the weights along the last dimension.
using Multiply = FunctionRef<Tensor(const Tensor& input, const Tensor& weights, DType type)>;

/// The node's output: the sums, with the bias and the activation. `x` is the input, perhaps reshaped.
Tensor lower_product(const NodeContext& node, const Tensor& x, const Product& product, Multiply multiply);

/// The same for `x`, [..., depth], and weights [channels, depth] that are quantised in blocks.
Tensor lower_product_of_blocks(const NodeContext& node, const Tensor& x);

/// `x` rounded to 8 bits with a scale for each row, as F32.
Tensor rounded_rows(Builder& b, const Tensor& x, bool is_asymmetric);

}  // namespace isorun::compiler::import::litert
