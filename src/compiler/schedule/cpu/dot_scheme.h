#pragma once

#include "compiler/schedule/stages.h"

/// How a contraction of narrow operands is made of dot products, and how it is cut into tasks.
namespace isorun::compiler::schedule {

/// An operand as `stored` - `zero`, where `zero` is an I16 that is the same all along the sum.
struct DotOperand {
  Expr stored;
  Expr zero = constant(DType::I16, 0);
  /// Whether no stored value is larger than kSmallWeight.
  bool is_small = false;

  bool has_zero() const { return zero.as_int() != 0; }
};

struct DotScheme {
  /// Vectors of sums across a tile, and so across a panel of weights.
  static constexpr int kVectors = 2;

  DotOperand rows;
  DotOperand weights;
  /// A DotProduct, or a product of tile registers.
  MatrixInstruction unit;
  /// Whether the unit needs small pairs and the weights are not small, so that the rows' signs must come apart from
  /// their sizes. See sign_gemm.h.
  bool splits_signs = false;

  bool uses_tiles() const { return unit.unit == MatrixUnit::Tile; }
  /// The steps in one dot product, and the lanes of its result.
  int steps() const { return 4 / byte_size(unit.lhs); }
  int lanes() const { return unit.shape.n; }
  int panel_columns() const { return kVectors * lanes(); }
  /// The dot products in a sum of `k` steps, padding included.
  int64_t dots(int64_t k) const { return divide_up(k, unit.shape.k) * unit.shape.k / steps(); }
};

std::optional<DotScheme> choose_dot_scheme(const Contraction& group, const Target& target);

struct DotBlocking {
  int tile_rows = 1;
  int64_t chunk_columns = 1;
  /// A task's block, as host values that depend on the number of threads.
  Expr block_rows = 1;
  Expr chunks_per_task = 1;

  int64_t most_rows() const { return block_rows.interval().high; }
};

DotBlocking choose_dot_blocking(const ContractAxes& axes, int64_t k, const DotScheme& scheme, const Target& target);

}  // namespace isorun::compiler::schedule
