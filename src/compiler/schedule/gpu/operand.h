#pragma once

#include <array>

#include "compiler/schedule/stages.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {

/// One operand of a contraction, seen as a matrix with two flat axes: `mn`, which is M in the first operand and N in
/// the second, and `k`, which is summed over. That view is all an implicit GEMM is.
struct MatrixOperand {
  /// Depends on `mn`, `k` and the group's batch axes. It may be read up to the extents of the two axes.
  Expr value;
  Expr mn;
  Expr k;
  /// Whether memory is more nearly contiguous along K than along M or N. Tiles keep that order.
  bool is_k_major = true;
  /// How many neighbours in that direction one aligned access reads.
  int width = 1;
  /// Whether it is a plain load that AsyncCopy can do.
  bool is_copy = false;
  /// Whether it reads weights alone, and so may be read before the kernel's inputs are ready.
  bool is_constant = false;
  /// `value` before its axes were made flat, and those that `mn` and `k` stand for.
  Expr source;
  Exprs own;
  Exprs summed;

  /// The value at a place, which may lie outside the matrix: there it is zero, as it is where `wanted` is false.
  /// `width` lanes run on from that place.
  Expr read(const ExprMap& batch, const Expr& mn_index, const Expr& k_index, const Expr& wanted) const;
  /// As `read`, for a `mn_index` that is known to lie inside.
  Expr read_within(const ExprMap& batch, const Expr& mn_index, const Expr& k_index) const;
};

/// `source` as an operand of `type`, with `own` axes along M or N.
MatrixOperand as_operand(const Expr& source, DType type, const Exprs& own, const Exprs& summed, const Target& target,
                         FreshNames& names);

/// For a choice that holds at all sizes. An open batch is likely to be larger than its hint.
inline int64_t likely_rows(const Expr& rows) { return typical_size(rows) * (rows.is_constant() ? 1 : 8); }

/// `e` without the casts that only widen a small float or a byte.
Expr narrowest(const Expr& e);

/// Whether `operand` reads its elements many times over, as a window or a broadcast does.
bool repeats_elements(const MatrixOperand& operand, const Buffers& buffers);

/// Adds a launch that does `store`, whose address is contiguous along the last of `axes`, at each point of those. Its
/// value may be contiguous along another.
void add_copy(Exprs axes, const Store& store, const Target& target, Plan& plan);

/// Makes `operand` a plain matrix of its narrowest type, whose lines are padded with zeros to whole accesses. Weights
/// are laid out at compile time, and anything else by a launch.
void make_plain(MatrixOperand& operand, const Target& target, Plan& plan);

/// The 16-bit float type that two operands both have, casts that widen them aside; F32 if there is none.
DType half_type_of(const Expr& first, const Expr& second);

/// How operands reach MatrixMultiply.
enum class WarpProducts : uint8_t {
  None,
  Whole,  ///< They are 16-bit floats or 8-bit integers.
  Tf32,   ///< They are F32, and are rounded.
  Split,  ///< They are F32, and each is cut in two. Three products of the parts give the accuracy of F32.
};

WarpProducts warp_products(DType operands, bool may_round_to_tf32, const Target& target);

/// A contraction as a batch of matrix products.
struct MatrixProduct {
  ContractAxes axes;
  Expr batch;
  Expr rows;
  Expr columns;
  Expr k;
  /// The type of the operands' tiles, and that of the accumulators. A tile of I8 may hold the bits of a first operand
  /// of U8.
  DType tile_type = DType::F32;
  DType sum_type = DType::F32;
  /// If the target's matrix unit does the work, one of these says how.
  WarpProducts warp = WarpProducts::None;
  std::optional<MatrixShape> cooperative;
  std::array<MatrixOperand, 2> operands;
  /// The numbers of rows that tilings are wanted for.
  Interval wanted_rows = {};

  DType factor_type(int which) const { return operands[which].value.type(); }
  bool uses_matrix_unit() const { return cooperative || warp != WarpProducts::None; }
};

/// Adds to `plan` new layouts for the constant operands that need them, if it `may_pack`.
MatrixProduct as_matrix_product(const Contraction& group, const Target& target, Plan& plan, bool may_pack = true);

}  // namespace isorun::compiler::schedule
