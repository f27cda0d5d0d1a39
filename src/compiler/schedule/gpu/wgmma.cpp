#include "compiler/schedule/gpu/wgmma.h"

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
        product_(product),
        line_(line_elements(product.tile_type)),
        type_{product.sum_type, tiling.worker_tile[1] / 2} {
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
      const Expr k = (chunk * tiling_.slices + slice_) * line_;
      const auto part = [&](int which) {
        return WgmmaOperand{operands[which], product_.operands[which].is_k_major, corner_[which], k,
                            product_.factor_type(which)};
      };
      total = start_wgmma(writer_, part(0), part(1), line_, total);
    }
    return {writer_.wrap(total)};
  }

  Exprs wait(const Exprs& accumulators, int unfinished_steps) override {
    return {writer_.wrap(finish_wgmma(writer_, writer_.value(accumulators[0]), unfinished_steps * chunks()))};
  }

  void store(const Exprs& accumulators, const SharedTile& tile) override {
    store_fragments(writer_, writer_.values(accumulators), tile, lane_,
                    slice_ * tiling_.tile(0) + corner_[0] + subgroup_ * 16, corner_[1]);
  }

 private:
  static constexpr int kSubgroup = 32;

  int chunks() const { return tiling_.k / (tiling_.slices * line_); }

  Writer& writer_;
  const GpuTiling& tiling_;
  const MatrixProduct& product_;
  int line_;
  kernel::Type type_;
  Expr slice_;
  std::array<Expr, 2> corner_;
  /// The thread's place in its worker.
  Expr subgroup_;
  Expr lane_;
};

}  // namespace

TileLayout swizzled_layout(DType type, bool is_k_major, int mn, int k) {
  const int length = wgmma_count(type, is_k_major ? k : mn) * line_elements(type);
  return {is_k_major ? mn : k, length, length, line_elements(type)};
}

Value start_wgmma(Writer& writer, const std::variant<WgmmaOperand, kernel::Values>& first, const WgmmaOperand& second,
                  int terms, Value accumulators) {
  kernel::Builder& ir = writer.ir();
  const DType stored = writer.describe(second.tile.buffer).type;
  const auto* pairs = std::get_if<kernel::Values>(&first);
  const DType lhs = pairs != nullptr ? stored : std::get<WgmmaOperand>(first).type.value_or(stored);
  const int line = line_elements(stored);
  for (int done = 0; done < terms; done += line) {
    const int count = std::min(terms - done, line);
    kernel::WarpgroupForm form{{MatrixUnit::Warpgroup,
                                {kWgmmaM, 2 * ir.type(accumulators).lanes, count},
                                lhs,
                                second.type.value_or(stored),
                                accumulator_for(lhs)}};
    const auto position = [&](const WgmmaOperand& operand, int which) {
      if (operand.is_k_major) return writer.value(operand.tile.address(operand.mn, operand.k + done));
      form.panel_pitch[which] = operand.tile.layout.lines * line;
      return writer.value(operand.tile.address(operand.k + done, operand.mn));
    };
    const Value rows = pairs != nullptr ? ir.build({pairs->begin() + done / 4, pairs->begin() + (done + count) / 4})
                                        : position(std::get<WgmmaOperand>(first), 0);
    const Value columns = position(second, 1);
    accumulators = ir.append({.op = Op::WarpgroupMultiply,
                              .memory = writer.memory_of(second.tile.buffer),
                              .attribute = form,
                              .operands = {rows, columns, accumulators}},
                             {ir.type(accumulators)})[0];
  }
  return accumulators;
}

Value finish_wgmma(Writer& writer, Value accumulators, int unfinished) {
  return writer.ir().append(
      {.op = Op::WarpgroupWait, .attribute = kernel::InFlight{unfinished}, .operands = {accumulators}},
      {writer.ir().type(accumulators)})[0];
}

std::unique_ptr<TileMultiplier> make_wgmma_multiplier(Writer& writer, const MatrixProduct& product,
                                                      const GpuTiling& tiling) {
  return std::make_unique<WgmmaMultiplier>(writer, product, tiling);
}

}  // namespace isorun::compiler::schedule
