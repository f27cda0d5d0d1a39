// Hopper's wgmma, which reads both operands straight from shared memory while the threads go on.
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/multiplier.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Op;
using kernel::Value;

/// A worker's accumulators are one vector.
class WgmmaMultiplier final : public TileMultiplier {
 public:
  WgmmaMultiplier(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling)
      : writer_(writer),
        tiling_(tiling),
        instruction_(
            find_matrix_instruction(writer.target(), MatrixUnit::Warpgroup, product.tile_type, product.tile_type)
                .value()),
        type_{DType::F32, tiling.worker_tile[1] / 2} {
    instruction_.shape.n = tiling.worker_tile[1];
    const Exprs shape = {tiling.slices, tiling.workers[0], tiling.workers[1], kWarpgroupThreads / kSubgroup, kSubgroup};
    const Exprs place = writer.compute_position(writer.thread_id(), shape);
    slice_ = place[0];
    corner_ = {place[1] * tiling.worker_tile[0], place[2] * tiling.worker_tile[1]};
    subgroup_ = place[3];
    lane_ = place[4];
  }

  Exprs zeros() override { return {writer_.wrap(writer_.ir().constant(type_, 0))}; }

  Exprs add_product(const std::array<SharedTile, 2>& operands, const Exprs& accumulators) override {
    Value total = writer_.value(accumulators[0]);
    for (int chunk = 0; chunk < chunks(); ++chunk) {
      const Expr k = (chunk * tiling_.slices + slice_) * kWgmmaK;
      kernel::Values arguments =
          writer_.values({operands[0].address(corner_[0], k), operands[1].address(corner_[1], k)});
      arguments.push_back(total);
      total = writer_.ir().append({.op = Op::WarpgroupMultiply,
                                   .memory = writer_.memory_of(operands[0].buffer),
                                   .attribute = instruction_,
                                   .operands = arguments},
                                  {type_})[0];
    }
    return {writer_.wrap(total)};
  }

  Exprs wait(const Exprs& accumulators, int unfinished_steps) override {
    return writer_.wrap(writer_.ir().append({.op = Op::WarpgroupWait,
                                             .attribute = kernel::InFlight{unfinished_steps * chunks()},
                                             .operands = writer_.values(accumulators)},
                                            {type_}));
  }

  void store(const Exprs& accumulators, const SharedTile& tile) override {
    store_fragments(writer_, writer_.values(accumulators), tile, lane_,
                    slice_ * tiling_.tile(0) + corner_[0] + subgroup_ * 16, corner_[1]);
  }

 private:
  static constexpr int kSubgroup = 32;

  int chunks() const { return tiling_.k / (tiling_.slices * kWgmmaK); }

  Writer& writer_;
  const GpuTiling& tiling_;
  MatrixInstruction instruction_;
  kernel::Type type_;
  Expr slice_;
  std::array<Expr, 2> corner_;
  /// The thread's place in its worker.
  Expr subgroup_;
  Expr lane_;
};

}  // namespace

std::unique_ptr<TileMultiplier> make_wgmma_multiplier(Writer& writer, const MatrixProduct& product,
                                                      const GpuTiling& tiling) {
  return std::make_unique<WgmmaMultiplier>(writer, product, tiling);
}

}  // namespace isorun::compiler::schedule
