#include "compiler/schedule/cpu/tile_blocking.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/sharing.h"

namespace isorun::compiler::schedule {
namespace {

/// Cycles for four products of tiles, and for storing their sums and starting afresh.
constexpr double kStepCycles = 75;
constexpr double kUnitCycles = 250;
/// Cycles for a line of the cache to come from beyond the second level.
constexpr double kFetchCycles = 8;

int64_t pitch_in_place(const Contraction& group, const DotScheme& scheme) {
  const ContractAxes axes = classify_axes(group);
  const Expr rows = product(extents_of(axes.rows));
  const Exprs flat = FreshNames(FreshNames::Scope::Probe).axes(Exprs{rows, product(extents_of(group.inner))});
  const Expr load = substitute(scheme.rows.stored, with_flat(with_flat({}, axes.rows, flat[0]), group.inner, flat[1]));
  // A last tile that is not full moves back over the one before it, so there must be rows for one.
  if (load.kind() != ExprKind::Load || !load.predicate().is_true() || known_divisor(rows) < kTileLines ||
      estimate(flat[1].extent()) % scheme.unit.shape.k != 0)
    return 0;
  const auto line = split_affine(load.position()[0] - flat[1], flat[0]);
  return line && !depends_on(line->base, flat[1]) ? std::max<int64_t>(line->stride.as_int().value_or(0), 0) : 0;
}

/// Cycles to copy one line of a patch.
double copy_cycles(const Patch& patch, const DotScheme& scheme) {
  Exprs summed = patch.line_axes();
  const Expr element = join_run(scheme.rows.stored, summed);
  const int64_t run = estimate(summed.back().extent());
  const auto is_apart = [&](const Expr& load) { return typical_stride(load.position()[0], summed.back()) > 1; };
  const int64_t pieces =
      std::ranges::any_of(collect(element, ExprKind::Load), is_apart) ? run : divide_up(run, scheme.unit.shape.k);
  summed.pop_back();
  return 6 + 2 * static_cast<double>(pieces * estimate(product(extents_of(summed))));
}

}  // namespace

TileBlocking choose_tile_blocking(const Contraction& group, const DotScheme& scheme, const Target& target) {
  constexpr int64_t kLeastDynamicRows = 128;
  const ContractAxes axes = classify_axes(group);
  const int64_t batch = typical_size(product(extents_of(axes.batch)));
  const int64_t all_strips = divide_up(estimate(product(extents_of(axes.columns))), kTileSpan);
  std::optional<TileBlocking> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Patch& patch : Patch::list(scheme.rows.stored, axes.rows, group.inner)) {
    const int64_t taps = estimate(product(extents_of(patch.tap_axes())));
    TileBlocking blocking{
        .patch = patch,
        .row_pitch = taps == 1 ? pitch_in_place(group, scheme) : 0,
        .line_tiles = divide_up(estimate(product(extents_of(patch.line_axes()))), scheme.unit.shape.k)};
    const int64_t places = typical_size(patch.places(), kLeastDynamicRows);
    const int64_t all_bands = divide_up(places, kTileSpan);
    const int64_t place_lines = patch.planes() * blocking.line_tiles;
    const int64_t fitting = (target.l2_bytes * 9 / 20 / kTileLineBytes / place_lines - patch.reach()) / kTileSpan;
    if (fitting < 1 && best) continue;

    const int64_t steps = taps * blocking.line_tiles;
    const double filled = static_cast<double>(divide_up(places, kTileLines)) / static_cast<double>(2 * all_bands);
    const double copy = blocking.row_pitch > 0 ? 0 : copy_cycles(patch, scheme);
    // Lines that overlap are fetched once.
    const double fetched =
        std::min(static_cast<double>(place_lines), static_cast<double>(estimate(product(extents_of(group.inner)))) /
                                                       static_cast<double>(scheme.unit.shape.k));
    const auto unit_cycles = [&](const Area& block) {
      const auto lines = static_cast<double>(block.rows * kTileSpan + patch.reach());
      const double of_rows = lines * (static_cast<double>(patch.planes()) * copy + fetched * kFetchCycles);
      const double of_weights = static_cast<double>(block.columns * steps * kTileSpan) * kFetchCycles;
      // Tasks that write to one line of the cache take it from each other.
      const bool shares_lines = block.columns < all_strips && scheme.steps() == 4 && block.columns % 2 == 1;
      const double of_results = shares_lines ? static_cast<double>(block.rows * kTileSpan) * 4 * kFetchCycles : 0;
      return filled * (kUnitCycles + kStepCycles * static_cast<double>(steps)) +
             (of_rows + of_weights + of_results) / static_cast<double>(block.rows * block.columns);
    };
    const Area whole{all_bands, all_strips};
    const double cycles = choose_cut(batch, whole, {fitting, all_strips}, target, unit_cycles).cycles;
    if (cycles >= least) continue;
    least = cycles;
    const SharedBlock block = cut_for_threads(batch, whole, {fitting, all_strips}, unit_cycles);
    blocking.bands = block.rows;
    blocking.strips = block.columns;

    // The larger operand passes once, so that it can be fetched at an even pace.
    const int64_t strip_bytes = steps * kTileSpan * kTileLineBytes;
    blocking.strips_first =
        all_strips * steps > all_bands * place_lines || all_strips * strip_bytes > target.l2_bytes / 3;
    const int64_t weight_bytes = (blocking.strips_first ? 1 : all_strips) * strip_bytes;
    const int64_t row_bytes = (kTileSpan + patch.reach()) * place_lines * kTileLineBytes;
    const int64_t room = target.l1_bytes * 3 / 4;
    blocking.keeps_weights = weight_bytes <= room;
    blocking.keeps_rows = (taps > 1 || (!blocking.strips_first && all_strips > 1)) &&
                          row_bytes + (blocking.keeps_weights ? weight_bytes : 0) <= room;
    best = std::move(blocking);
  }
  return *best;
}

}  // namespace isorun::compiler::schedule
