#include "compiler/schedule/cpu/tiling.h"

#include <algorithm>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/fixed_order.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/stages.h"

namespace isorun::compiler::schedule {
namespace {

/// Multiply-adds that must be independent to keep two units of latency 4 busy.
constexpr int kSumsInFlight = 8;
/// An open number of columns may be far above its hint.
constexpr int64_t kLeastDynamicColumns = 64;

void choose_slab(CpuTiling& tiling, const ProductShape& shape, int64_t most) {
  const Exprs& summed = shape.summed;
  if (shape.slabs_are_chains) {
    tiling.slab_k = kChainLength;
    tiling.chunk = kChainLength / estimate(product(std::span(summed).subspan(1)));
    return;
  }
  tiling.cut = summed.size() - 1;
  int64_t whole = 1;
  while (tiling.cut > 0 && summed[tiling.cut].is_constant() && whole * *summed[tiling.cut].as_int() <= most) {
    whole *= *summed[tiling.cut--].as_int();
  }
  tiling.chunk = most / whole;
  if (const auto extent = summed[tiling.cut].as_int()) {
    const int64_t limit = tiling.chunk;
    tiling.chunk = even_part(*extent, limit);
    for (int64_t part = std::min(limit, *extent); 2 * part > limit; --part) {
      if (*extent % part != 0) continue;
      tiling.chunk = part;
      break;
    }
  }
  tiling.slab_k = tiling.chunk * whole;
}

}  // namespace

int64_t even_part(int64_t total, int64_t most) {
  return divide_up(total, divide_up(total, std::max<int64_t>(most, 1)));
}

double RegisterTile::step_cycles() const {
  // Two multiply-adds and two loads start each cycle. Loads and loops never come quite free.
  const double loads = rows + 1.5 * vectors;
  return std::max({rows * vectors / 2.0, kSumsInFlight / 2.0 + 0.3, loads / 2}) + 0.05 * loads + 0.5;
}

double RegisterTile::step_cycles(int64_t all_rows, int64_t all_columns) const {
  const int64_t whole = all_columns / columns();
  const RegisterTile last{rows, static_cast<int>(divide_up(all_columns % columns(), lanes)), lanes};
  return static_cast<double>(divide_up(all_rows, rows)) *
         (step_cycles() * static_cast<double>(whole) + (last.vectors > 0 ? last.step_cycles() : 0));
}

Exprs RegisterTile::resume(Writer& writer, const Expr& is_first, int buffer, const Exprs& addresses, DType type) const {
  const kernel::Values zeros(addresses.size(), writer.ir().constant({type, lanes}, 0));
  if (is_first.is_true()) return writer.wrap(zeros);
  Exprs loads;
  for (const Expr& address : addresses) loads.push_back(writer.load(buffer, address));
  return writer.wrap(writer.ir().branch(
      writer.value(is_first), [&] { return kernel::Values(zeros); }, [&] { return writer.values(loads); }));
}

Exprs RegisterTile::add_step(Writer& writer, const Exprs& scalars, const Exprs& vectors, Exprs accumulators) {
  const Exprs loaded = writer.compute(vectors);
  auto sum = accumulators.begin();
  for (const Expr& scalar : scalars) {
    Exprs next;
    for (const Expr& vector : loaded) next.push_back(mul_add(scalar, vector, sum[std::ssize(next)]));
    sum = std::ranges::copy(writer.compute(next), sum).out;
  }
  return accumulators;
}

Exprs RegisterTile::add_dots(Writer& writer, const Exprs& rows, const Exprs& vectors, const Exprs& accumulators,
                             bool has_small_pairs) {
  const kernel::Values loaded = writer.values(vectors);
  kernel::Values next = writer.values(accumulators);
  auto sum = next.begin();
  for (const Expr& row : rows) {
    const kernel::Value steps = writer.value(row);
    for (const kernel::Value vector : loaded) {
      const kernel::Type lhs = writer.ir().type(steps);
      const MatrixInstruction instruction{MatrixUnit::DotProduct,
                                          {1, writer.ir().type(*sum).lanes, lhs.lanes},
                                          lhs.element,
                                          lhs.element == DType::BF16 ? lhs.element : writer.ir().type(vector).element,
                                          accumulator_for(lhs.element),
                                          has_small_pairs};
      *sum = writer.ir().multiply(instruction, steps, vector, *sum);
      ++sum;
    }
  }
  return writer.wrap(next);
}

namespace {

/// The tiles that fit the registers, the fastest first.
std::vector<RegisterTile> list_tiles(int64_t rows, int64_t columns, DType type, const Target& target) {
  // Each row has its address in a scalar register.
  constexpr int kMostRows = 8;
  int lanes = std::max(target.vector_bytes / std::max(byte_size(type), 4), 1);
  // The vm pays for each lane that it has, so its vectors are cut to fit the columns.
  constexpr int kVmLaneStep = 16;
  if (target.kind == DeviceKind::Vm && type == DType::F32) {
    lanes = static_cast<int>(divide_up(even_part(columns, lanes), kVmLaneStep)) * kVmLaneStep;
  }
  std::vector<RegisterTile> tiles;
  for (int vectors = 1; vectors <= std::min<int64_t>(4, divide_up(columns, lanes)); ++vectors) {
    // Beside the accumulators and one row of the panel, two registers take broadcasts in turn. With one, LLVM spills.
    const int most_rows = std::min((target.vector_registers - vectors - 2) / vectors, kMostRows);
    for (int height = 1; height <= most_rows; ++height) tiles.push_back({height, vectors, lanes});
  }
  std::ranges::stable_sort(tiles, {}, [&](const RegisterTile& tile) { return tile.step_cycles(rows, columns); });
  return tiles;
}

CpuTiling block_for(const RegisterTile& tile, const ProductShape& shape, const Target& target) {
  const int64_t columns = typical_size(shape.columns, kLeastDynamicColumns);
  CpuTiling tiling{.tile = tile, .panel_columns = tile.columns()};
  const int64_t size = byte_size(shape.type);
  // Vectors of 64 bytes outrun the second-level cache, so a panel must leave room in the first for the rows.
  const int64_t panel_bytes = target.l1_bytes / (target.vector_bytes == 64 ? 2 : 1);
  choose_slab(tiling, shape, std::max<int64_t>(panel_bytes / (tile.columns() * size), 128));

  const int64_t row_tiles = divide_up(typical_size(shape.rows, 48), tile.rows);
  const int64_t column_tiles = divide_up(columns, tile.columns());
  const int64_t steps = typical_size(product(shape.summed));
  // Weights that stay in L2 may be swept often, by blocks so low that their accumulators stay in L1.
  const int64_t weight_bytes = steps * column_tiles * tile.columns() * size;
  // On a server each thread would have to fetch them all first.
  const bool repays = !is_server(target) || row_tiles * tile.rows >= 8 * columns || weight_bytes <= target.l1_bytes;
  const bool stays_cached = !shape.packs_columns && weight_bytes <= target.l2_bytes / 2 && repays;
  const int64_t most_rows = stays_cached ? 48 : std::min<int64_t>(target.l2_bytes / 2 / (tiling.slab_k * size), 256);
  tiling.rows_first = stays_cached && (weight_bytes <= target.l1_bytes || row_tiles >= 64);
  tiling.row_tiles = even_part(row_tiles, most_rows / tile.rows);
  const int64_t most_tiles = target.l2_bytes / 4 / (tiling.block_rows() * tile.columns() * size);

  // Smaller blocks give more threads a task, but each fetches or packs its operands again. These are the costs of that,
  // in multiply-adds for each element.
  const bool rows_stay = tiling.row_tiles == row_tiles && tiling.block_rows() * steps * size <= target.l2_bytes / 2;
  const double row_cost = shape.packs_rows ? 6 : rows_stay ? 0.5 : 3;
  const double column_cost = shape.packs_columns ? 8 : stays_cached ? 0.7 : 4;
  const auto tile_cycles = [&](const Area& block) {
    return static_cast<double>(steps) * tile.step_cycles() *
           (1 + row_cost / static_cast<double>(block.columns * tile.columns()) +
            column_cost / static_cast<double>(block.rows * tile.rows));
  };
  const Fetches fetches{kWrittenByteCycles * static_cast<double>(steps * size * tile.rows),
                        kStreamedByteCycles * static_cast<double>(steps * size * tile.columns())};
  const Cut cut = choose_cut(typical_size(shape.batch), {row_tiles, column_tiles}, {tiling.row_tiles, most_tiles},
                             target, tile_cycles, fetches);
  tiling.row_tiles = cut.block.rows;
  tiling.column_tiles = cut.block.columns;
  tiling.cycles = cut.cycles;
  return tiling;
}

}  // namespace

RegisterTile choose_tile(int64_t rows, int64_t columns, DType type, const Target& target) {
  return list_tiles(rows, columns, type, target).front();
}

std::vector<CpuTiling> list_tilings(const ProductShape& shape, const Target& target, size_t most) {
  // A dynamic size may be far above its hint, so its tile must not be tiny. A single row takes such a size's panels, so
  // that the specialisations of an entry point share their packed weights.
  constexpr int64_t kLeastDynamicRows = 12;
  const bool is_one_row = shape.rows.as_int() == 1 && !shape.packs_columns;
  const int64_t rows = is_one_row ? kLeastDynamicRows : typical_size(shape.rows, kLeastDynamicRows);
  // Among many threads, a slower tile may share out more evenly. Open sizes must agree on their panels.
  const size_t compared = is_server(target) && shape.rows.is_constant() && !is_one_row ? 8 : 1;
  std::vector<CpuTiling> tilings;
  for (const RegisterTile& tile :
       list_tiles(rows, typical_size(shape.columns, kLeastDynamicColumns), shape.type, target)) {
    if (tilings.size() < std::max(most, compared)) tilings.push_back(block_for(tile, shape, target));
  }
  if (compared > 1) std::ranges::stable_sort(tilings, {}, &CpuTiling::cycles);
  tilings.resize(std::min(most, tilings.size()));
  return tilings;
}

CpuTiling one_row_tiling(const ProductShape& shape, const CpuTiling& general, int threads) {
  const int64_t for_each = divide_up(divide_up(typical_size(shape.columns), general.tile.columns()), threads);
  const int64_t panels = std::min<int64_t>(kSumsInFlight / general.tile.vectors, threads > 1 ? for_each : INT32_MAX);
  const int vectors = general.tile.vectors * static_cast<int>(std::max<int64_t>(panels, 1));
  CpuTiling tiling{.tile = {1, vectors, general.tile.lanes}, .panel_columns = general.panel_columns};
  choose_slab(tiling, shape, typical_size(product(shape.summed)));
  // Each multiply-add waits for memory, so a task needs fewer of them.
  const int64_t least_weights = threads > 1 ? 1 << 13 : 1 << 16;
  tiling.column_tiles = even_part(divide_up(typical_size(shape.columns), tiling.tile.columns()),
                                  divide_up(least_weights, tiling.slab_k * tiling.tile.columns()));
  return tiling;
}

}  // namespace isorun::compiler::schedule
