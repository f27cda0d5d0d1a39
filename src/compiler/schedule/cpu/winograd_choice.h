#pragma once

#include "compiler/ir/tensor/nodes.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/cpu/toom_cook.h"

namespace isorun::compiler::schedule {

/// A window that moves one place for each output: the first operand depends on `output` and `tap` through
/// output + dilation * tap. The outputs of a patch lie `dilation` apart, so that as many patches interleave.
struct SlidingWindow {
  Expr output;
  Expr tap;
  int64_t dilation = 1;
  ToomCook maps;

  Expr patches() const;
  Expr first_output(const Expr& patch) const;
  /// How many outputs the patch that starts at `first` has.
  Expr outputs_from(const Expr& first) const;
};

/// How a convolution runs by Winograd's method. A patch is the outputs that one set of products gives.
struct Winograd {
  /// Of the transformed inputs and weights: F32, or I16 for 8-bit operands, whose sums stay exact.
  DType type = DType::F32;
  /// One or two.
  std::vector<SlidingWindow> windows;
  /// The other summed axes, with the channel last. The taps of a third window, or of one with a stride, come before it.
  Exprs channel_axes;
  Expr column;
  /// The axis of a grouped convolution, or 0. Each group has blocks of its own.
  Expr group = 0;
  /// The other axes, with the windows' outputs among them, and how many patches lie along each.
  Exprs rows;
  Exprs patch_shape;
  /// Its rows are patches.
  RegisterTile tile;
  int64_t block_patches = 1;
  /// Whether the inputs are transformed beforehand, so that a task is one panel of a block rather than all of them.
  bool shares_inputs = false;

  /// The products in a patch, for each channel and column.
  int64_t points() const;
  /// Over all of `channel_axes`.
  int64_t channels() const;
  int64_t groups() const { return group.is_constant() ? 1 : *group.extent().as_int(); }
  /// The channels that one instruction multiplies in each lane.
  int steps() const { return type == DType::I16 ? 2 : 1; }
};

/// The fastest way for the sum in `type` over `inner` of `input` times `weights`, unless the plain one is about as
/// fast. The choice does not depend on how the operands lie in memory.
std::optional<Winograd> choose_winograd(const Exprs& axes, const Exprs& inner, const Expr& input, const Expr& weights,
                                        DType type, const Target& target);

/// Gives a `weight_scale` to each convolution of floats that is faster that way and whose weights suit it. No other one
/// of floats runs that way.
void admit_winograd(tensor::Function& function, const Target& target);

/// Whether a contraction will run that way, and so read its padded windows at no extra cost.
bool takes_winograd(const tensor::Function& function, const tensor::Node& node, const Target& target);

}  // namespace isorun::compiler::schedule
