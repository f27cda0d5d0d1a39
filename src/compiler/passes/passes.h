#pragma once

#include "compiler/ir/tensor/nodes.h"

/// Rewrites of Tensor IR. Each keeps a function valid, and takes time linear in its size.
namespace isorun::compiler::passes {

using namespace tensor;

/// Removes nodes whose results nothing needs, and moves each Check up to where its symbols are defined.
void prune(Function& function);

/// Removes each If whose condition an earlier Check settles, and makes one of neighbours with the same condition.
void merge_branches(Function& function);

/// Removes each CheckFlag that repeats an earlier one, and settles those that read constants alone. Views must have
/// been inlined.
void settle_flags(Function& function);

/// Where a Concat lengthens an input or a loop's value and passes it on, as with a KV cache, makes it a Grow and
/// Scatters, which append where the tensor lies.
void append_in_place(Function& function);

/// Gives spare room to the tensors that Grows lengthen, and carries it through Scatters, branches and loops to the
/// outputs. No other pass may follow.
void assign_rooms(Function& function);

/// Turns each Concat into Maps that choose between their parts.
void expand_concats(Function& function);

/// For reproducible code: forbids the roundings that hints allow, gives each NaN one bit pattern where its bits can be
/// seen, and settles what would otherwise depend on fusion. The function must have no Concat.
void pin_arithmetic(Function& function);

/// Substitutes views, which are Maps that only move elements or load nothing, into their users, and turns Maps of
/// constants into constants. A Map that repeats its values along an axis becomes a smaller one and a view. Maps for
/// which `keeps` holds are not folded. A view stays a copy for a contraction of at least `least_even_sum` terms whose
/// windows would step unevenly through its source, as they do through reflected padding or an enlarged image. With
/// `folds_sums`, sums of constants become constants too, which changes their rounding.
void inline_views_and_fold(Function& function, int64_t least_even_sum = kMaxExtent,
                           FunctionRef<bool(const Node&)> keeps = {}, bool folds_sums = false);

/// What a target multiplies without widening it.
struct NarrowProducts {
  /// Integers less their zero points, as I16: the way of CPUs.
  bool centered = false;
  /// The integers themselves, as I8; and with a first operand of U8.
  bool signed_bytes = false;
  bool unsigned_bytes = false;
  bool fp8 = false;
  /// Floats times BlockedWeights, whose blocks are multiples of this.
  int64_t least_block = 2;
  /// Whether to round as every target does. `centered` and the bytes then only choose between exact methods.
  bool is_reproducible = false;
};

/// Makes readers of dequantised tensors read the integers. A contraction of such a tensor with such weights sums whole
/// numbers and scales the sums, where the scales allow it and no sum can overflow. It must run before anything is
/// folded.
void keep_narrow(Function& function, const NarrowProducts& products);

/// Takes constant scales out of the operands of contractions, so that the operands are plain loads.
void hoist_scales(Function& function);

/// Makes one contraction of those that multiply one input by weights of one shape, such as attention's three
/// projections, together with their epilogues. Refuses where that would cost a dispatch elsewhere. It ends with
/// inline_views_and_fold.
void stack_siblings(Function& function, int64_t least_even_sum = kMaxExtent);

/// Drops the taps at the ends of a contraction's window that only ever meet padding.
void trim_windows(Function& function);

/// Gives each contraction over padded windows a padded copy of its input, which it reads with no tests. Those
/// that `copies_input` names make a copy of their own anyway, and are left alone.
void pad_windows(Function& function, FunctionRef<bool(const Node&)> copies_input = {});

/// For reproducible code. A CPU's GEMM skips padding that meets constant weights, though zero times infinity is NaN.
/// Where the weights are not known to be finite, this makes the padded operand more than a Load, which stops that.
void hide_unskippable_padding(Function& function);

/// Stores as `type` the F32 tensors that contractions read, and multiplies in it. Sums stay in F32.
void demote_contractions(Function& function, DType type);
/// Lets every contraction round its F32 operands to TF32.
void allow_tf32(Function& function);
/// In the maps whose results are then rounded to `type`, computes erf no more closely than that needs.
void shorten_math(Function& function, DType type);
/// Computes 1 + erf(x), as a GELU has it, no more closely than an F32 near 1 can show.
void shorten_gelus(Function& function);
/// In the maps whose results have 16 bits, computes the logistic function and erf by a GPU's own instructions. Nothing
/// may be folded after it.
void use_native_math(Function& function);

/// Substitutes each Map that is read in one place, and no more often than it has elements, into its reader.
void inline_single_uses(Function& function);

/// Computes together, at the start, the small Maps that rest on inputs alone, such as the scales and shifts of batch
/// norms whose weights are inputs. Each would be a dispatch. One of the new Maps reads at most `most_inputs` tensors.
void join_small_maps(Function& function, size_t most_inputs);

/// Makes one reduction of those that read the same elements and do not need each other, such as the mean of x and that
/// of its square.
void merge_sibling_reductions(Function& function);

/// Splits in two each reduction that has few results and at least `least_steps` steps for each.
/// Those that a contraction then sums along are left for the attention kernels to split.
void split_long_reductions(Function& function, int64_t least_steps);
/// Splits each reduction of a channels-last image to few results, so that the threads which wrote its lines fold them.
void split_image_reductions(Function& function);
/// split_long_reductions for reproducible code, in which a Scan folds the parts from left to right.
void split_long_reductions_in_order(Function& function, int64_t least_steps);

}  // namespace isorun::compiler::passes
