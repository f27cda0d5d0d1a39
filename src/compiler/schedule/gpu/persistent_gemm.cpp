// Implicit GEMM by persistent groups: one for each compute unit, which goes through its share of the tiles.
//
// The producer runs ahead through a ring of stages, from one tile into the next. A team of consumers multiplies a tile
// and finishes it from its registers. Where there are several teams, one's epilogue overlaps the next one's products.
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/gpu/copy_pipeline.h"
#include "compiler/schedule/gpu/fragment_epilogue.h"
#include "compiler/schedule/gpu/persistent.h"
#include "compiler/schedule/gpu/wgmma.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

class PersistentGemm {
 public:
  PersistentGemm(const MatrixProduct& product, const GpuTiling& tiling, const std::array<TensorSource, 2>& sources,
                 const Stores& epilogue, const Expr& sum, const Target& target, Plan& plan)
      : product_(product),
        tiling_(tiling),
        sources_(sources),
        epilogue_(epilogue),
        sum_(sum),
        sharers_(tiling.is_paired ? 2 : 1),
        steps_(divide_up(*product.k.as_int(), tiling.k)),
        grid_({product.batch, ceil_div(product.rows, sharers_ * tiling.tile(0)),
               ceil_div(product.columns, tiling.tile(1))}),
        walkers_(min(compiler::product(grid_), target.compute_units / sharers_)),
        writer_(plan, target, tiling.name(), walkers_ * sharers_,
                specialized_threads(tiling.workers[0] * tiling.teams)) {
    writer_.ir().kernel().is_paired = tiling.is_paired;
    TileCopier::Shape second{tiling.tile(1), tiling.k, 2, tiling.is_paired};
    second.run = FragmentEpilogue::longest_run(epilogue, {.axes = {product.axes.rows, product.axes.columns}},
                                               tiling.tile(1), 16);
    while (second.run > 2 && !TileCopier::can_permute(sources[1], second)) second.run /= 2;
    run_ = second.run = std::max(second.run, 2);
    copiers_.emplace_back(writer_, sources[0], TileCopier::Shape{tiling.tile(0), tiling.k});
    copiers_.emplace_back(writer_, sources[1], second);
    tiles_ = writer_.add_memory(kernel::Space::Shared, sources[1].type, int64_t{tiling.stages} * stage_elements());
    ring_.emplace(writer_, tiling.stages, tiling.workers[0]);
    turns_.emplace(writer_, tiling.teams, tiling.workers[0]);
  }

  void write() {
    walker_ = writer_.compute_index(floor_div(writer_.group_id(), sharers_), walkers_);
    const Expr tiles = product(grid_);
    rounds_ = writer_.compute_index(ceil_div(tiles - walker_, max(walkers_, 1)),
                                    ceil_div(tiles, writer_.target().compute_units / sharers_) + 1);
    run_roles(
        writer_, [&](const Expr& is_producer) { writer_.when(is_producer, [&] { produce(); }); },
        [&](const ConsumerPlace& place) { consume(place); });
  }

 private:
  int stage_elements() const { return copiers_[0].layout().elements() + copiers_[1].layout().elements(); }

  SharedTile stage_tile(int which, const Expr& position) const {
    return {tiles_, ring_->stage(position) * stage_elements() + which * copiers_[0].layout().elements(),
            copiers_[which].layout()};
  }

  /// The tile of a round. Those that are at work together form a square, whose operands come from the cache.
  ResultTile tile_of(const Expr& round) {
    const Exprs place = writer_.compute_position(round * walkers_ + walker_, {grid_[0], grid_[1] * grid_[2]});
    const auto [row, column] =
        place_in_bands(writer_, place[1], grid_[1], grid_[2], 2048 / (sharers_ * tiling_.tile(0)));
    return {.batch = with({}, product_.axes.batch, writer_.compute_position(place[0], extents_of(product_.axes.batch))),
            .axes = {product_.axes.rows, product_.axes.columns},
            .corner = {(row * sharers_ + floor_mod(writer_.group_id(), sharers_)) * tiling_.tile(0),
                       column * tiling_.tile(1)},
            .size = {sharers_ * tiling_.tile(0), tiling_.tile(1)}};
  }

  void produce() {
    writer_.loop(rounds_, [&](const Expr& round) {
      const ResultTile tile = tile_of(round);
      writer_.loop(steps_, [&](const Expr& step) {
        const Expr position = round * steps_ + step;
        const CopyBarrier barrier = ring_->claim(position, copiers_[0].bytes() + copiers_[1].bytes());
        for (const int which : {0, 1})
          copiers_[which].start(tile.batch, tile.corner[which], step * tiling_.k, stage_tile(which, position), barrier);
      });
    });
  }

  void consume(const ConsumerPlace& place) {
    const Expr team = floor_div(place.warpgroup, tiling_.workers[0]);
    FragmentEpilogue::Layout layout{.columns = tiling_.tile(1), .lane = place.lane, .run = run_};
    for (int row = 0; row < tiling_.worker_tile[0]; row += kWgmmaM) {
      block_rows_.push_back(floor_mod(place.warpgroup, tiling_.workers[0]) * tiling_.worker_tile[0] + row);
      layout.first_rows.push_back(block_rows_.back() + place.subgroup * 16);
    }
    writer_.loop(ceil_div(rounds_ - team, tiling_.teams), [&](const Expr& turn) {
      constexpr int kOtherRegisters = 56;
      const Expr round = turn * tiling_.teams + team;
      FragmentEpilogue epilogue(writer_, epilogue_, sum_, tile_of(round), layout);
      epilogue.read_inputs(consumer_registers(tiling_.workers[0] * tiling_.teams) -
                           accumulator_registers(product_, tiling_) - kOtherRegisters);
      turns_->take(team, turn);
      const Expr first = round * steps_;
      epilogue.write(is_matrix_fp8(sources_[0].type) ? multiply_and_promote(first, team) : multiply(first, team));
    });
  }

  Values zeros() { return Values(block_rows_.size(), writer_.ir().constant({sum_.type(), tiling_.tile(1) / 2}, 0)); }

  Values start_step(const Expr& position, Values accumulators) {
    ring_->wait(position);
    const auto part = [&](int which, const Expr& mn) {
      return WgmmaOperand{stage_tile(which, position), sources_[which].is_k_major, mn, 0, sources_[which].type};
    };
    for (size_t i = 0; i < accumulators.size(); ++i)
      accumulators[i] = start_wgmma(writer_, part(0, block_rows_[i]), part(1, 0), tiling_.k, accumulators[i]);
    return accumulators;
  }

  /// Waits for the step at `position`, which `later_steps` have followed.
  Values finish_step(const Expr& position, Values accumulators, int later_steps) {
    for (Value& block : accumulators)
      block = finish_wgmma(writer_, block, later_steps * static_cast<int>(block_rows_.size()));
    ring_->release(position);
    return accumulators;
  }

  Values multiply(const Expr& first, const Expr& team) {
    // The assembler runs the products one at a time if the turn is passed between the loop and the last wait.
    const auto start = [&](const Expr& number, const Values& sums) {
      Values started = start_step(first + number, sums);
      writer_.when(eq(number, steps_ - 1), [&] { turns_->pass(team); });
      return started;
    };
    const auto step = [&](const Expr& done, const Exprs& sums) {
      return writer_.wrap(finish_step(first + done, start(done + 1, writer_.values(sums)), 1));
    };
    const Exprs sums = writer_.fold(steps_ - 1, writer_.wrap(start(0, zeros())), 1, step);
    return finish_step(first + steps_ - 1, writer_.values(sums), 0);
  }

  /// The unit keeps only 14 bits of a sum of 8-bit floats, so each step's is added to a sum in F32.
  Values multiply_and_promote(const Expr& first, const Expr& team) {
    const Exprs totals = writer_.fold(steps_, writer_.wrap(zeros()), 1, [&](const Expr& step, Exprs sums) {
      const Exprs parts = writer_.wrap(finish_step(first + step, start_step(first + step, zeros()), 0));
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] + parts[i];
      return sums;
    });
    turns_->pass(team);
    return writer_.values(totals);
  }

  const MatrixProduct& product_;
  const GpuTiling& tiling_;
  const std::array<TensorSource, 2>& sources_;
  const Stores& epilogue_;
  Expr sum_;
  /// The groups of a walker, which is a group or a pair.
  int sharers_;
  int64_t steps_;
  /// The walkers' tiles: the matrices, the rows and the columns.
  Exprs grid_;
  Expr walkers_;
  Writer writer_;

  int run_ = 2;
  std::vector<TileCopier> copiers_;
  int tiles_ = 0;
  std::optional<StageRing> ring_;
  std::optional<Turns> turns_;
  /// The group's walker, and how many tiles that takes.
  Expr walker_;
  Expr rounds_;
  /// The first row of each wgmma of a consumer.
  Exprs block_rows_;
};

}  // namespace

void write_persistent_gemm(const MatrixProduct& given, const GpuTiling& tiling, const Stores& epilogue, const Expr& sum,
                           const Target& target, Plan& plan) {
  const MatrixProduct product = oriented(given, epilogue);
  std::array<TensorSource, 2> sources;
  for (const int which : {0, 1}) {
    const MatrixOperand& operand = product.operands[which];
    const std::optional<TensorSource> ready = ready_source(product, which);
    sources[which] =
        ready ? *ready
              : make_tensor_source(operand, operand.is_k_major || !is_half(wgmma_type(product, which)), target, plan);
  }
  PersistentGemm(product, tiling, sources, epilogue, sum, target, plan).write();
}

}  // namespace isorun::compiler::schedule
