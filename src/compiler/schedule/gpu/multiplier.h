#pragma once

#include <memory>

#include "compiler/schedule/gpu/tiling.h"

namespace isorun::compiler::schedule {

/// Multiplies tiles in shared memory into accumulators that the group's threads keep in registers, in a layout of its
/// own.
class TileMultiplier {
 public:
  virtual ~TileMultiplier() = default;

  virtual Exprs zeros() = 0;
  /// `accumulators` plus the product of one step.
  virtual Exprs add_product(const std::array<SharedTile, 2>& operands, const Exprs& accumulators) = 0;
  /// `accumulators`, once all but the last few steps' products are done. Most multipliers are done when add_product
  /// returns.
  virtual Exprs wait(const Exprs& accumulators, int /*unfinished_steps*/) { return accumulators; }
  /// Writes the accumulators out as accumulator_layout describes.
  virtual void store(const Exprs& accumulators, const SharedTile& tile) = 0;
};

/// The arguments must outlive the result.
std::unique_ptr<TileMultiplier> make_multiplier(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling);
std::unique_ptr<TileMultiplier> make_wgmma_multiplier(Writer& writer, const MatrixProduct& product,
                                                      const GpuTiling& tiling);

}  // namespace isorun::compiler::schedule
