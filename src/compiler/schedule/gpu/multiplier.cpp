#include "compiler/schedule/gpu/multiplier.h"

#include "compiler/schedule/gpu/warp_unit.h"
#include "compiler/schedule/gpu/worker.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

/// Each thread multiplies by itself. It has one vector of accumulators for each of its rows.
class ThreadWorker final : public Worker {
 public:
  using Worker::Worker;

  Exprs zeros() override {
    return writer_.wrap(Values(tiling_.worker_tile[0], ir_.constant({product_.sum_type, tiling_.worker_tile[1]}, 0)));
  }

  void store(const Exprs& accumulators, const SharedTile& tile) override {
    const Values rows = writer_.values(accumulators);
    const int run = run_length(1);
    for (int row = 0; row < tiling_.worker_tile[0]; ++row) {
      for (int column = 0; column < tiling_.worker_tile[1]; column += run) {
        const Expr start = tile.address(slice_ * tiling_.tile(0) + own(0, row), own(1, column));
        writer_.store(tile.buffer, start + lane_axis(run), writer_.wrap(ir_.extract(rows[row], column, run)));
      }
    }
  }

 private:
  static constexpr int kVector = 4;

  int most_unrolled() const override {
    const bool starts_early = writer_.target().has(feature::kGridDependency);
    return starts_early && tiling_.worker_tile[0] * tiling_.worker_tile[1] <= 32 ? 4 : 2;
  }

  /// How many of a thread's rows or columns are neighbours. Threads take turns in such runs, so that a subgroup's reads
  /// fall in different banks.
  int run_length(int which) const { return product_.operands[which].is_k_major ? 1 : kVector; }

  /// The place in the tile of the thread's row or column number `i`.
  Expr own(int which, int i) const {
    const int run = run_length(which);
    return (place_[which] + i / run * tiling_.workers[which]) * run + i % run;
  }

  /// How many terms a thread multiplies at once.
  int terms() const { return worker_k(product_) / kVector; }

  /// The thread's factors of one operand, by K and then by row or column.
  std::array<Values, kVector> read(const SharedTile& tile, int which, const Expr& k) {
    const bool is_k_major = product_.operands[which].is_k_major;
    const auto vector = [&](int i, int j) {
      const Expr start = address(tile, which, own(which, i), k + j);
      return writer_.value(
          bitcast(product_.factor_type(which), writer_.load(tile.buffer, start + lane_axis(kVector * terms()))));
    };
    std::array<Values, kVector> factors;
    for (int j = 0; j < (is_k_major ? 1 : kVector); ++j) {
      for (int i = 0; i < tiling_.worker_tile[which]; i += run_length(which)) {
        const Value loaded = vector(i, j);
        for (int lane = 0; lane < kVector; ++lane)
          factors[is_k_major ? lane : j].push_back(ir_.extract(loaded, lane * terms(), terms()));
      }
    }
    return factors;
  }

  Value add_products(Value row, const Values& columns, Value accumulators) {
    if (is_float(product_.sum_type)) return ir_.scalar(ScalarOp::MulAdd, {row, ir_.build(columns), accumulators});
    if (terms() == 1)
      return ir_.scalar(ScalarOp::Add, {ir_.scalar(ScalarOp::Mul, {row, ir_.build(columns)}), accumulators});
    const MatrixInstruction dot_product{
        MatrixUnit::DotProduct, {1, 1, terms()}, product_.factor_type(0), product_.factor_type(1), DType::I32};
    Values sums;
    for (const Value column : columns)
      sums.push_back(ir_.multiply(dot_product, row, column, ir_.extract(accumulators, static_cast<int>(sums.size()))));
    return ir_.build(sums);
  }

  void add_chunk(const std::array<SharedTile, 2>& operands, const Expr& k, Values& accumulators) override {
    const std::array<Values, kVector> first = read(operands[0], 0, k);
    const std::array<Values, kVector> second = read(operands[1], 1, k);
    for (int j = 0; j < kVector; ++j) {
      for (size_t row = 0; row < accumulators.size(); ++row)
        accumulators[row] = add_products(first[j][row], second[j], accumulators[row]);
    }
  }
};

/// Each subgroup drives the matrix unit. Its accumulators are fragments of 16 rows by 8 columns, in row-major order.
class SubgroupWorker final : public Worker {
 public:
  SubgroupWorker(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling)
      : Worker(writer, product, tiling),
        lane_(writer.compute_index(floor_mod(writer.thread_id(), tiling.worker_threads), tiling.worker_threads)),
        unit_(writer, {product.factor_type(0), product.factor_type(1)}, product.warp, lane_),
        down_(tiling.worker_tile[0] / 16),
        across_(tiling.worker_tile[1] / 8) {}

  Exprs zeros() override {
    return writer_.wrap(unit_.begin_accumulators(
        Values(static_cast<size_t>(down_) * across_, ir_.constant({product_.sum_type, 4}, 0))));
  }

  void store(const Exprs& accumulators, const SharedTile& tile) override {
    const Values fragments = unit_.end_accumulators(writer_.values(accumulators), /*began_at_zero=*/true);
    for (int block = 0; block < down_; ++block) {
      const auto first = fragments.begin() + ptrdiff_t{block} * across_;
      store_fragments(writer_, {first, first + across_}, tile, lane_,
                      slice_ * tiling_.tile(0) + place_[0] * tiling_.worker_tile[0] + block * 16,
                      place_[1] * tiling_.worker_tile[1]);
    }
  }

 private:
  int most_unrolled() const override { return product_.warp == WarpProducts::Split ? 2 : 4; }

  void add_chunk(const std::array<SharedTile, 2>& operands, const Expr& k, Values& accumulators) override {
    std::array<Values, 2> blocks;
    for (const int which : {0, 1}) {
      for (int block = 0; block < tiling_.worker_tile[which] / 16; ++block) {
        const Expr mn = place_[which] * tiling_.worker_tile[which] + block * 16;
        blocks[which].push_back(unit_.read(product_.operands[which], which, operands[which], mn, k));
      }
    }
    for (int i = 0; i < down_ * across_; i += 2) {
      unit_.add_product(blocks[0][i / across_], blocks[1][i % across_ / 2], i, accumulators);
    }
  }

  Expr lane_;
  WarpUnit unit_;
  int down_;
  int across_;
};

}  // namespace

std::unique_ptr<TileMultiplier> make_multiplier(Writer& writer, const MatrixProduct& product, const GpuTiling& tiling) {
  if (tiling.uses_wgmma) return make_wgmma_multiplier(writer, product, tiling);
  if (product.cooperative) return make_cooperative_worker(writer, product, tiling);
  if (product.uses_matrix_unit()) return std::make_unique<SubgroupWorker>(writer, product, tiling);
  return std::make_unique<ThreadWorker>(writer, product, tiling);
}

}  // namespace isorun::compiler::schedule
