#pragma once

#include "compiler/schedule/gpu/cost_formulas.h"
#include "compiler/schedule/gpu/tiling.h"

namespace isorun::compiler::schedule {

/// The shared memory of all the groups on a compute unit.
int64_t unit_shared_bytes(const Target& target);

/// The sizes that a product is planned for.
struct ProductSizes {
  int64_t batch = 1;
  std::array<int64_t, 2> mn = {1, 1};
  int64_t k = 1;
};

/// Says whether a tiling suits a target, and what it does there.
class GpuCostModel {
 public:
  /// `product` and `target` must outlive this.
  GpuCostModel(const MatrixProduct& product, const Target& target, const ProductSizes& sizes)
      : product_(product), target_(target), sizes_(sizes) {}

  /// How many tiles cover the result.
  int64_t tiles(const GpuTiling& tiling) const;
  bool fits(const GpuTiling& tiling) const;
  CostKind kind(const GpuTiling& tiling) const;
  TilingWork work(const GpuTiling& tiling) const;

 private:
  int64_t steps(const GpuTiling& tiling) const;
  /// The accesses that a thread makes to fetch one step of an operand.
  int64_t fetches(const GpuTiling& tiling, int which) const;
  int64_t registers(const GpuTiling& tiling) const;
  int64_t shared_bytes(const GpuTiling& tiling) const;
  /// How many groups a compute unit holds at once.
  int64_t resident(const GpuTiling& tiling) const;

  const MatrixProduct& product_;
  const Target& target_;
  ProductSizes sizes_;
};

}  // namespace isorun::compiler::schedule
