#pragma once

#include "compiler/schedule/gpu/multiplier.h"

namespace isorun::compiler::schedule {

/// What all multipliers share: a worker's place in the group, and the walk through a step's K.
class Worker : public TileMultiplier {
 public:
  Worker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling);

  Exprs add_product(const std::array<SharedTile, 2>& operands, const Exprs& accumulators) final;

 protected:
  /// A power of two. A kernel runs for microseconds, so fetching long code costs more than looping does.
  virtual int most_unrolled() const = 0;
  /// Adds the products over worker_k() from `k` on.
  virtual void add_chunk(const std::array<SharedTile, 2>& operands, const Expr& k, kernel::Values& accumulators) = 0;

  Expr address(const SharedTile& tile, int which, const Expr& mn, const Expr& k) const {
    return product_.operands[which].is_k_major ? tile.address(mn, k) : tile.address(k, mn);
  }

  Writer& writer_;
  kernel::Builder& ir_;
  const MatrixProduct& product_;
  const GpuTiling& tiling_;
  Expr slice_;
  std::array<Expr, 2> place_;
};

/// A worker whose subgroups multiply cooperative matrices, in the shape that `product` names.
std::unique_ptr<Worker> make_cooperative_worker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling);

}  // namespace isorun::compiler::schedule
