#pragma once

#include <memory>

#include "compiler/schedule/gpu/tiling.h"

namespace isorun::compiler::schedule {

/// Multiplies tiles in shared memory into sums that the group's threads keep in registers, in a layout of its own.
class TileMultiplier {
 public:
  virtual ~TileMultiplier() = default;

  virtual Exprs zeros() = 0;
  /// `sums` plus the product of one step.
  virtual Exprs add_product(const std::array<SharedTile, 2>& factors, const Exprs& sums) = 0;
  /// `sums`, once all but the last few steps' products are done. Most multipliers are done when add_product returns.
  virtual Exprs wait(const Exprs& sums, int /*unfinished_steps*/) { return sums; }
  /// Writes the sums out as sums_layout describes.
  virtual void store(const Exprs& sums, const SharedTile& tile) = 0;
};

/// The arguments must outlive the result.
std::unique_ptr<TileMultiplier> make_multiplier(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling);
std::unique_ptr<TileMultiplier> make_wide_multiplier(Writer& writer, const MatrixProduct& product,
                                                     const GpuTiling& tiling);

}  // namespace isorun::compiler::schedule
