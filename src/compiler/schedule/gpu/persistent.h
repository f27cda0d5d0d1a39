#pragma once

#include "compiler/schedule/gpu/cost.h"
#include "compiler/schedule/gpu/tensor_source.h"

/// Products by persistent, warp-specialised groups.
namespace isorun::compiler::schedule {

/// `product`, or its transpose where that makes the results of a row neighbours in memory.
MatrixProduct oriented(MatrixProduct product, const Stores& epilogue);

/// The type that wgmma takes operand `which` in. Operands of 8 bits must lie along K.
DType wgmma_type(const MatrixProduct& product, int which);

/// The operand as tensor copies can fetch it now, if they can.
std::optional<TensorSource> ready_source(const MatrixProduct& product, int which);

/// The registers of a consumer that hold sums.
int accumulator_registers(const MatrixProduct& product, const GpuTiling& tiling);

/// Lists and rates the tilings that have teams.
class PersistentTilings {
 public:
  /// `target` must outlive this.
  PersistentTilings(const MatrixProduct& product, const Stores& epilogue, const Buffers& buffers, const Target& target);

  std::vector<GpuTiling> list(const ProductSizes& sizes) const;
  PersistentWork work(const GpuTiling& tiling, const ProductSizes& sizes) const;

 private:
  int stage_bytes(const GpuTiling& tiling) const;

  ProductSizes oriented_sizes(ProductSizes sizes) const;

  MatrixProduct product_;
  bool is_transposed_;
  const Target& target_;
  std::array<std::optional<TensorSource>, 2> sources_;
  /// The K of a step, or 0 if the product has no such tiling.
  int k_ = 0;
  int epilogue_operations_ = 0;
};

void write_persistent_gemm(const MatrixProduct& product, const GpuTiling& tiling, const Stores& epilogue,
                           const Expr& sum, const Target& target, Plan& plan);

}  // namespace isorun::compiler::schedule
