// GEMM and implicit-GEMM convolution on CPUs, blocked as in BLIS: a register-tile microkernel over packed panels.
//
// A task owns a block of rows and columns. If the sum is short and the epilogue light, each tile goes straight from its
// registers through the epilogue. Otherwise the block's accumulators are kept in scratch, the summed axes are taken a
// slab at a time, so that both operands stay in cache, and the epilogue runs last.
#include "compiler/schedule/cpu/contract.h"

#include <algorithm>
#include <bit>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/shuffles.h"
#include "compiler/schedule/cpu/transposed_tiles.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/reproducible/chains.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"

namespace isorun::compiler::schedule {
namespace {

/// Whether the tile can read the first operand where it lies.
bool reads_in_place(const Expr& operand, const Exprs& summed, DType type) {
  if (operand.kind() != ExprKind::Load || operand.type() != type || !operand.predicate().is_true()) return false;
  const Expr& address = operand.position()[0];
  return !address.contains(ExprKind::Load) &&
         std::ranges::all_of(summed, [&](const Expr& axis) { return split_affine(address, axis).has_value(); });
}

/// Whether each step of the sum would take another line of the cache, for so many panels that a copy repays itself.
bool steps_across_lines(const Contraction& group, const ContractAxes& axes) {
  constexpr int64_t kManyColumns = 512;
  return estimate(product(extents_of(axes.columns))) >= kManyColumns && estimate(product(extents_of(axes.rows))) > 1 &&
         typical_stride(group.lhs.position()[0], group.inner.back()) * byte_size(group.lhs.type()) >= kLineBytes;
}

/// A short extent, such as a window's width, is unrolled whole.
int64_t unroll_for(const Expr& steps) {
  constexpr int64_t kShort = 7;
  constexpr int64_t kLong = 64;
  if (steps.is_constant() && estimate(steps) <= kShort) return estimate(steps);
  for (const int64_t times : {estimate(steps) >= kLong ? 4 : 2, 2, 3}) {
    if (known_divisor(steps) % times == 0) return times;
  }
  return 1;
}

/// Where slabs are chains, the group must be aligned with them.
ProductShape shape_of(const Contraction& group, const Target& target) {
  const ContractAxes axes = classify_axes(group);
  const DType type = group.accumulator.type();
  const bool slabs_are_chains = needs_several_chains(type, product(extents_of(group.inner)), target);
  // The first of the aligned axes may run through several taps, and is walked outside the microkernel's loop.
  const Exprs walked = slabs_are_chains ? Exprs{group.inner.back()} : group.inner;
  return {.batch = product(extents_of(axes.batch)),
          .rows = product(extents_of(axes.rows)),
          .columns = product(extents_of(axes.columns)),
          .summed = extents_of(group.inner),
          .type = type,
          .packs_rows = !reads_in_place(group.lhs, walked, type) || steps_across_lines(group, axes),
          .packs_columns = !is_packable(group.buffers, group.rhs) || !product(extents_of(group.inner)).is_constant(),
          .slabs_are_chains = slabs_are_chains};
}

Contraction aligned_for(Contraction group, const Target& target) {
  if (needs_several_chains(group.accumulator.type(), product(extents_of(group.inner)), target))
    align_with_chains(group);
  return group;
}

/// Whether a second operand that is only known at run time is so large, and used so often, that a launch of its own
/// should pack it. Each block of rows would otherwise wait for all of it to come from a far cache.
bool packs_beforehand(const ProductShape& shape, const Target& target) {
  constexpr int64_t kLeastRows = 384;
  const auto elements = (product(shape.summed) * shape.columns).as_int();
  return elements && *elements * byte_size(shape.type) > 2 * target.l2_bytes && estimate(shape.rows) >= kLeastRows;
}

/// Lays the second operand out by batch, panel, step and column.
int pack_weights(const Contraction& group, int panel_columns, const Target& target, Plan& plan) {
  const ContractAxes roles = classify_axes(group);
  const Expr columns = product(extents_of(roles.columns));
  const Expr panel = plan.names.axis(ceil_div(columns, panel_columns));
  const Expr within = plan.names.axis(panel_columns);
  // Specializations of an entry point may split the sum differently. Joining it again lets them share one packed copy.
  Exprs summed = group.inner;
  const Expr operand = join_run(group.rhs, summed);
  Exprs axes = appended(roles.batch, panel);
  axes.insert(axes.end(), summed.begin(), summed.end());
  const Expr column = panel * panel_columns + within;
  const Expr element = substitute(operand, with_flat({}, roles.columns, column));
  const Expr padded = predicated(element, lt(column, columns));
  if (!is_packable(plan.buffers, padded)) return copy_at_run_time(appended(axes, within), padded, target, plan);
  const int packed = plan.add_packing(appended(axes, within), padded);
  plan.packings.back().rearrangement = rearrange_table(group, plan, [&](const Expr& own, const Expr& step) {
    return (floor_div(own, panel_columns) * product(extents_of(summed)) + step) * panel_columns +
           floor_mod(own, panel_columns);
  });
  return packed;
}

class PackedGemm {
 public:
  /// `weights` is the packed second operand, unless the shape says that tasks pack it.
  PackedGemm(const Contraction& group, const ProductShape& shape, const CpuTiling& tiling, int weights,
             const Target& target, Plan& plan)
      : shape_(shape),
        tiling_(tiling),
        tile_(tiling.tile),
        summed_(group.inner),
        first_(group.lhs),
        second_(group.rhs),
        writer_(plan, target, format("contract_{}x{}", tile_.rows, tile_.columns()),
                product(CpuBlock::task_shape(group, shape, tiling))),
        block_(writer_, group, shape, tiling),
        panels_(weights) {}

  void write() {
    if (shape_.packs_rows) packed_rows_ = scratch(tiling_.block_rows() * tiling_.slab_k);
    if (shape_.packs_columns) panels_ = scratch(tiling_.slab_k * tile_.columns());

    const Expr slabs = product(slab_shape());
    if (slabs.as_int() == 1 && block_.suits_tiles()) {
      add_slab(0);
    } else {
      accumulators_ = scratch(sum_count());
      writer_.when(eq(slabs, 0) | boolean(shape_.slabs_are_chains), [&] { clear_sums(); });
      writer_.loop(slabs, [&](const Expr& slab) { add_slab(slab); });
      block_.finish_all(accumulators_);
    }
    writer_.finish();
  }

 private:
  /// A slab: its number, the summed axes it fixes, and the loops inside it.
  struct Slab {
    Expr number;
    ExprMap at;
    Expr start;
    Exprs extents;
  };

  using Strip = CpuBlock::Strip;

  /// The rows of a tile: its place among the block's tiles, where they start, and how many there are.
  struct Band {
    Expr number;
    Expr start;
    int height = 0;
  };

  int scratch(int64_t elements) { return writer_.add_memory(kernel::Space::Shared, shape_.type, elements); }

  int64_t sum_count() const { return *block_.sum_address(tiling_.block_rows(), 0).as_int(); }

  Exprs slab_shape() const {
    Exprs shape = extents_of(std::span(summed_).first(tiling_.cut + 1));
    shape.back() = ceil_div(shape.back(), tiling_.chunk);
    return shape;
  }

  /// The extents of a full slab.
  Exprs step_shape() const {
    Exprs shape = extents_of(std::span(summed_).subspan(tiling_.cut));
    shape[0] = tiling_.chunk;
    return shape;
  }

  Slab slab_at(const Expr& number) const {
    const Exprs position = delinearize(number, slab_shape());
    const Exprs fixed(summed_.begin(), summed_.begin() + static_cast<ptrdiff_t>(tiling_.cut));
    Slab slab{number, with(block_.batch(), fixed, position), position.back() * tiling_.chunk, step_shape()};
    slab.extents[0] = part_of(summed_[tiling_.cut].extent(), slab.start, tiling_.chunk);
    return slab;
  }

  ExprMap at_step(const Slab& slab, Exprs step) const {
    step[0] = step[0] + slab.start;
    return with(slab.at, Exprs(summed_.begin() + static_cast<ptrdiff_t>(tiling_.cut), summed_.end()), step);
  }

  /// Where in `panels_` the slab's first step is, for a column of the block.
  Expr panel_address(const Slab& slab, const Expr& column) const {
    if (shape_.packs_columns) return floor_mod(column, tile_.columns());
    const int width = tiling_.panel_columns;
    const Expr batch = substitute(linearize(block_.axes().batch, extents_of(block_.axes().batch)), block_.batch());
    const Expr panel = batch * ceil_div(shape_.columns, width) + floor_div(block_.first_column() + column, width);
    const Expr step = substitute(linearize(summed_, shape_.summed), at_step(slab, Exprs(slab.extents.size(), 0)));
    return (panel * product(shape_.summed) + step) * width + floor_mod(column, width);
  }

  /// Loops over the steps of a slab; `last` loops over the innermost extent, given the other coordinates.
  Exprs fold_steps(const Exprs& extents, Exprs step, const Exprs& carried,
                   FunctionRef<Exprs(const Exprs&, const Exprs&)> last) {
    if (step.size() + 1 == extents.size()) return last(step, carried);
    const Expr& extent = extents[step.size()];
    step.emplace_back();
    return writer_.fold(extent, carried, 1, [&](const Expr& i, const Exprs& inner) {
      step.back() = i;
      return fold_steps(extents, step, inner, last);
    });
  }

  void pack_rows(const Slab& slab) {
    const int lanes = choose_lanes(slab.extents.back(), writer_.target(), 4);
    writer_.loop(round_up(block_.row_count(), tile_.rows), [&](const Expr& row) {
      const Expr source = substitute(first_, block_.at_row(row));
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        vector_loop(writer_, slab.extents.back(), lanes, [&](const VectorTrip& trip) {
          const Exprs step = appended(outer, trip.position);
          writer_.store(packed_rows_, row * tiling_.slab_k + linearize(step, step_shape()),
                        cast(shape_.type, predicated(substitute(source, at_step(slab, step)), trip.valid)), trip.valid);
        });
        return Exprs{};
      });
    });
  }

  /// Whether the second operand lies along the sum, as attention's keys do.
  bool transposes_columns() const {
    const Exprs loads = collect(second_, ExprKind::Load);
    return loads.size() == 1 && std::has_single_bit(static_cast<unsigned>(tile_.lanes)) &&
           tile_.lanes == natural_lanes(writer_.target()) &&
           is_worth_transposing(loads[0], summed_.back(), block_.axes().columns.back(), writer_.target());
  }

  /// Packs `count` squares, each of as many steps as a vector has columns, from the start of a run of steps.
  void pack_squares(const Slab& slab, const Strip& strip, const Exprs& outer, const Expr& count) {
    const int side = tile_.lanes;
    const Expr source = collect(second_, ExprKind::Load)[0];
    writer_.loop(divide_up(strip.width, side), [&](const Expr& vector) {
      writer_.loop(count, [&](const Expr& square) {
        const ExprMap at = at_step(slab, appended(outer, square * side + lane_axis(side)));
        kernel::Values columns;
        for (int c = 0; c < side; ++c) {
          const Expr column = block_.first_column() + strip.start + vector * side + c;
          const Expr element = substitute(second_, with_flat(at, block_.axes().columns, column));
          columns.push_back(writer_.value(cast(shape_.type, predicated(element, lt(column, shape_.columns)))));
          const ExprMap ahead =
              with_flat(at_step(slab, appended(outer, square * side)), block_.axes().columns, column + tile_.columns());
          writer_.prefetch(static_cast<int>(source.id()), substitute(source.position()[0], ahead));
        }
        const Exprs steps = writer_.wrap(transpose_lanes(writer_, columns));
        for (int s = 0; s < side; ++s) {
          const Expr line = linearize(appended(outer, square * side + s), step_shape());
          writer_.store(panels_, line * tile_.columns() + vector * side + lane_axis(side), steps[s]);
        }
      });
    });
  }

  void pack_panel(const Slab& slab, const Strip& strip) {
    const Expr squares = transposes_columns() ? floor_div(slab.extents.back(), tile_.lanes) : 0;
    if (squares.as_int() != 0) {
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        pack_squares(slab, strip, outer, squares);
        return Exprs{};
      });
    }
    const auto pack = [&](bool is_whole) {
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        writer_.loop(slab.extents.back() - squares * tile_.lanes, [&](const Expr& i) {
          const Exprs step = appended(outer, squares * tile_.lanes + i);
          for (int first = 0; first < strip.width; first += tile_.lanes) {
            const Expr within = first + lane_axis(tile_.lanes);
            const Expr column = block_.first_column() + strip.start + within;
            const Expr element = substitute(second_, with_flat(at_step(slab, step), block_.axes().columns, column));
            const Expr inside = is_whole ? lt(within, strip.width) : lt(column, shape_.columns);
            writer_.store(panels_, linearize(step, step_shape()) * tile_.columns() + within,
                          cast(shape_.type, predicated(element, inside)));
          }
        });
        return Exprs{};
      });
    };
    const bool has_exact_strips = shape_.columns.is_constant() || known_divisor(shape_.columns) % strip.width == 0;
    const Expr is_whole = has_exact_strips ? boolean(true) : le(strip.start + strip.width, block_.column_count());
    writer_.when(is_whole, [&] { pack(true); });
    writer_.when(!is_whole, [&] { pack(false); });
  }

  void add_slab(const Expr& number) {
    const Slab slab = slab_at(number);
    if (shape_.packs_rows) pack_rows(slab);
    if (tiling_.rows_first) {
      for_each_band(
          [&](const Band& band) { block_.for_each_strip([&](const Strip& strip) { add_tile(slab, strip, band); }); });
      return;
    }
    block_.for_each_strip([&](const Strip& strip) {
      if (shape_.packs_columns) pack_panel(slab, strip);
      for_each_band([&](const Band& band) { add_tile(slab, strip, band); });
    });
  }

  /// Whether a second tile, a row lower and as fast for each row, is worth its code.
  bool has_lower_tile() const {
    constexpr int kLeastSums = 10;
    constexpr int64_t kLeastWeights = 1 << 16;
    constexpr int64_t kRowsForEachWasted = 64;
    const int64_t rows = estimate(shape_.rows);
    const int64_t wasted = divide_up(rows, tile_.rows) * tile_.rows - rows;
    return (tile_.rows - 1) * tile_.vectors >= kLeastSums && rows > tile_.rows && wasted * kRowsForEachWasted > rows &&
           estimate(product(shape_.summed) * shape_.columns) >= kLeastWeights;
  }

  /// Rather than repeat its last row, a block may end in lower tiles: 128 rows are 18 of six and 4 of five.
  void for_each_band(FunctionRef<void(const Band&)> body) {
    const Expr tiles = ceil_div(block_.row_count(), tile_.rows);
    const Expr lower = has_lower_tile() ? min(tiles * tile_.rows - block_.row_count(), tiles) : 0;
    const Expr full = tiles - lower;
    writer_.loop(full, [&](const Expr& i) { body({i, i * tile_.rows, tile_.rows}); });
    writer_.loop(lower, [&](const Expr& i) {
      body({full + i, writer_.compute_index(full * tile_.rows + i * (tile_.rows - 1), tiling_.block_rows()),
            tile_.rows - 1});
    });
  }

  std::vector<ExprMap> rows_of(const Band& band) {
    if (band.height == tile_.rows) return block_.rows_of(band.number);
    std::vector<ExprMap> rows;
    for (int r = 0; r < band.height; ++r) rows.push_back(block_.at_row(band.start + r));
    return rows;
  }

  /// The tiles of a block take turns to fetch the next panel of weights, so that it arrives while they compute.
  /// The panel has slab_k * width elements. Each of the block's tiles takes slab_k steps, so it fetches `pace` =
  /// width / tiles elements a step, from element (tile * slab_k + step) * pace on. After the last strip of a slab, the
  /// next panel is the first of the next slab.
  void prefetch_next_panel(const Slab& slab, const Strip& strip, const Expr& tile, const Expr& step, int64_t steps) {
    const int width = tile_.columns();
    const Expr goes_on = lt(strip.start + width, block_.column_count()) | eq(slab.number + 1, product(slab_shape()));
    const Expr next =
        select(goes_on, panel_address(slab, strip.start + width), panel_address(slab, 0) + tiling_.slab_k * width);
    // A dynamic number of rows may be far below its hint, and then each tile has more to fetch.
    const int64_t fewest =
        std::clamp<int64_t>(divide_up(known_divisor(shape_.rows), tile_.rows), shape_.rows.is_constant() ? 1 : 2,
                            std::max<int64_t>(tiling_.row_tiles, 2));
    const Expr pace = fewest >= tiling_.row_tiles
                          ? Expr(divide_up(width, tiling_.row_tiles))
                          : ceil_div(width, clamp(ceil_div(shape_.rows, tile_.rows), fewest, tiling_.row_tiles));
    const int64_t lines = divide_up(steps * width * byte_size(shape_.type), kLineBytes * fewest);
    for (int64_t i = 0; i < lines; ++i) {
      writer_.prefetch(panels_,
                       next + (tile * tiling_.slab_k + step) * pace + i * (kLineBytes / byte_size(shape_.type)));
    }
  }

  bool prefetches() const {
    const int64_t bytes = estimate(product(shape_.summed) * shape_.columns) * byte_size(shape_.type);
    return !shape_.packs_columns && !tiling_.rows_first && tile_.rows > 1 && bytes > writer_.target().l1_bytes;
  }

  /// Zero times infinity is NaN, which reproducible code must not lose. Constant weights that meet padding are finite
  /// there: see passes::hide_unskippable_padding.
  bool is_strict() const { return needs_chains(shape_.type, writer_.target()); }

  /// False where a slab holds only padding for all these rows of the first operand, as in widely dilated convolutions.
  /// A chain may span several taps, so there the question is put for each run of steps, which `outer` names.
  Expr meets_input(const Slab& slab, const Exprs& firsts, const Exprs& outer) {
    if (first_.kind() != ExprKind::Load || first_.predicate().contains(ExprKind::Load)) return boolean(true);
    if (is_strict() && (second_.kind() != ExprKind::Load || !writer_.describe(static_cast<int>(second_.id())).constant))
      return boolean(true);
    const size_t fixed = shape_.slabs_are_chains ? summed_.size() - 1 : tiling_.cut;
    if (depends_on_any(first_.predicate(), std::span(summed_).subspan(fixed))) return boolean(true);
    const ExprMap at = at_step(slab, appended(outer, 0));
    Expr any = boolean(false);
    for (const Expr& first : firsts) {
      if (first.kind() == ExprKind::Load) any = any | substitute(first.predicate(), at);
    }
    return any;
  }

  /// False where a strip has no weights for a run of steps: the phases of a transposed convolution may lack some taps.
  Expr has_weights(const Slab& slab, const Strip& strip, const Exprs& outer) const {
    const Exprs& columns = block_.axes().columns;
    if (second_.kind() != ExprKind::Load || shape_.packs_columns || is_strict()) return boolean(true);
    const Expr& predicate = second_.predicate();
    if (predicate.contains(ExprKind::Load) || depends_on(predicate, summed_.back()) ||
        depends_on(predicate, columns.back()) || known_divisor(columns.back().extent()) % tile_.columns() != 0) {
      return boolean(true);
    }
    return substitute(predicate,
                      with_flat(at_step(slab, appended(outer, 0)), columns, block_.first_column() + strip.start));
  }

  /// The microkernel: adds one slab of K to the accumulators of a band of rows and a strip of columns. They start as
  /// zeros in the first slab and come from scratch in later ones. A step broadcasts one scalar for each row and loads
  /// one vector for each `lanes` columns. Runs that meet only padding or absent weights make no trips.
  void add_tile(const Slab& slab, const Strip& strip, const Band& band) {
    const std::vector<ExprMap> rows = rows_of(band);
    const Expr lane = lane_axis(tile_.lanes);
    Exprs columns;
    for (int first = 0; first < strip.width; first += tile_.lanes) columns.push_back(strip.start + first);
    Exprs firsts;
    Exprs addresses;
    for (int r = 0; r < band.height; ++r) {
      firsts.push_back(substitute(first_, rows[r]));
      for (const Expr& column : columns) addresses.push_back(block_.sum_address(band.start + r, column + lane));
    }
    for (Expr& column : columns) column = panel_address(slab, column) + lane;

    const auto add_step = [&](const Exprs& step, Exprs accumulators) {
      const Expr flat = linearize(step, step_shape());
      const ExprMap at = at_step(slab, step);
      Exprs scalars;
      for (int r = 0; r < band.height; ++r) {
        const Expr packed = (band.start + r) * tiling_.slab_k + flat;
        scalars.push_back(shape_.packs_rows ? writer_.load(packed_rows_, packed) : substitute(firsts[r], at));
      }
      Exprs vectors;
      for (const Expr& column : columns) {
        vectors.push_back(cast(shape_.type, writer_.load(panels_, column + flat * tiling_.panel_columns)));
      }
      return RegisterTile::add_step(writer_, scalars, vectors, std::move(accumulators));
    };
    const Expr& run = slab.extents.back();
    const int64_t unroll = unroll_for(run);
    if (is_server(writer_.target()) && tile_.rows > 1) {
      // Other cores may hold the lines of the results.
      writer_.when(eq(slab.number + 1, product(slab_shape())), [&] { block_.prefetch_results(rows, strip, 0); });
    } else if (accumulators_ < 0) {
      block_.prefetch_next_tile(rows, strip);
    }
    const Expr starts_afresh = eq(slab.number, 0) | boolean(shape_.slabs_are_chains);
    const Exprs start = tile_.resume(writer_, starts_afresh, accumulators_, addresses, shape_.type);
    const Exprs accumulators = fold_steps(slab.extents, {}, start, [&](const Exprs& outer, const Exprs& carried) {
      const Expr trips = select(meets_input(slab, firsts, outer), floor_div(run, unroll), 0);
      return writer_.fold(select(has_weights(slab, strip, outer), trips, 0), carried, 1,
                          [&](const Expr& i, Exprs inner) {
                            const Expr first = linearize(appended(outer, i * unroll), step_shape());
                            if (prefetches()) prefetch_next_panel(slab, strip, band.number, first, unroll);
                            for (int u = 0; u < unroll; ++u)
                              inner = add_step(appended(outer, i * unroll + u), std::move(inner));
                            return inner;
                          });
    });
    if (accumulators_ < 0) return block_.finish_tile(rows, strip, accumulators);
    for (size_t i = 0; i < accumulators.size(); ++i) {
      const Expr& sum = accumulators[i];
      writer_.store(accumulators_, addresses[i],
                    shape_.slabs_are_chains ? writer_.load(accumulators_, addresses[i]) + sum : sum);
    }
  }

  void clear_sums() {
    writer_.loop(sum_count() / tile_.lanes, [&](const Expr& i) {
      writer_.store(accumulators_, i * tile_.lanes + lane_axis(tile_.lanes), constant(shape_.type, 0));
    });
  }

  const ProductShape& shape_;
  const CpuTiling& tiling_;
  const RegisterTile& tile_;
  Exprs summed_;
  Expr first_;
  Expr second_;
  Writer writer_;
  CpuBlock block_;

  int panels_;
  int accumulators_ = -1;
  int packed_rows_ = -1;
};

}  // namespace

std::optional<Packing::Rearrangement> rearrange_table(const Contraction& group, Plan& plan,
                                                      FunctionRef<Expr(const Expr& column, const Expr& step)> place) {
  const Expr& table = group.rhs;
  Exprs axes = classify_axes(group).columns;
  axes.insert(axes.end(), group.inner.begin(), group.inner.end());
  if (table.kind() != ExprKind::Load || !table.predicate().is_true() ||
      table.position()[0] != linearize(axes, extents_of(axes)) ||
      group.buffers[table.id()].elements != product(extents_of(axes))) {
    return std::nullopt;
  }
  const Expr offset = plan.names.axis(group.buffers[table.id()].elements);
  const Expr k = product(extents_of(group.inner));
  return {{static_cast<int>(table.id()), offset, place(floor_div(offset, k), floor_mod(offset, k))}};
}

int copy_at_run_time(const Exprs& axes, const Expr& element, const Target& target, Plan& plan) {
  const int copy = plan.add_temporary(element.type(), product(extents_of(axes)));
  Rows group{.buffers = plan.buffers,
             .axes = axes,
             .stages = {{.stores = {{copy, linearize(axes, extents_of(axes)), element}}}}};
  std::erase_if(group.axes, [](const Expr& axis) { return axis.is_constant(); });
  rows_cpu(std::move(group), target, plan);
  return copy;
}

Expr join_run(Expr element, Exprs& summed) {
  while (summed.size() > 1) {
    const Expr high = summed.end()[-2];
    const Expr low = summed.back();
    if (substitute(element, {{high, 0}, {low, high * low.extent() + low}}) != element) break;
    summed.pop_back();
    summed.back() = axis(low.id(), high.extent() * low.extent());
    element = substitute(element, {{high, 0}, {low, summed.back()}});
  }
  return element;
}

void spread_constants(Contraction& group, Plan& plan) {
  const Exprs columns = classify_axes(group).columns;
  if (columns.size() == 1 || !product(extents_of(columns)).is_constant()) return;
  const auto is_column = [&](const Expr& axis) { return std::ranges::count(columns, axis) != 0; };
  for (Store& store : group.epilogue) {
    store.value = transform(store.value, ExprKind::Load, [&](const Expr& load) {
      if (!is_packable(plan.buffers, load) || !std::ranges::all_of(collect(load, ExprKind::Axis), is_column))
        return load;
      return plan.load(plan.add_packing(columns, load), linearize(columns, extents_of(columns)));
    });
  }
  group.buffers = plan.buffers;
}

void contract_expanding(const Contraction& given, const Target& target, Plan& plan) {
  const Contraction group = aligned_for(given, target);
  ProductShape shape = shape_of(group, target);
  shape.packs_columns = true;
  PackedGemm(group, shape, list_tilings(shape, target, 1).front(), -1, target, plan).write();
}

namespace {

void generate_gemm(Contraction group, ProductShape shape, const CpuTiling& tiling, const Target& target, Plan& plan) {
  spread_constants(group, plan);
  if (!shape.packs_columns) plan.allow_overwrites(group);
  const int weights = shape.packs_columns ? -1 : pack_weights(group, tiling.panel_columns, target, plan);

  // A single row, as in decoding one token, gets a kernel of its own.
  const Expr is_one_row = known_divisor(shape.rows) == 1 ? eq(shape.rows, 1) : boolean(false);
  if (!is_one_row.is_true()) {
    PackedGemm(group, shape, tiling, weights, target, plan).write();
    plan.launches.back().run_only_if(!is_one_row);
  }
  if (is_one_row.is_false()) return;
  if (shape.packs_columns) {
    // Packing an operand that is used once would cost more than the product.
    group.buffers = plan.buffers;
    if (needs_chains(shape.type, target)) {
      sum_in_chains(group, target, plan);
    } else {
      rows_cpu(as_rows(group), target, plan);
    }
    return plan.launches.back().run_only_if(is_one_row);
  }
  shape.rows = 1;
  const CpuTiling wide = one_row_tiling(shape, tiling, 1);
  const CpuTiling narrow = one_row_tiling(shape, tiling, target.compute_units);
  const auto tasks = [&](const CpuTiling& cut) { return divide_up(typical_size(shape.columns), cut.block_columns()); };
  const Expr is_shared = gt(thread_count(), target.compute_units / 2) & boolean(tasks(narrow) > tasks(wide));
  for (const auto& [chosen, applies] : {std::pair(wide, !is_shared), std::pair(narrow, is_shared)}) {
    if (applies.is_false()) continue;
    PackedGemm(group, shape, chosen, weights, target, plan).write();
    plan.launches.back().run_only_if(is_one_row & applies);
  }
}

}  // namespace

Candidates gemm_cpu(const Contraction& given, const Target& target, size_t most) {
  const Contraction group = aligned_for(given, target);
  if (group.inner.empty() || product(extents_of(group.inner)).as_int() == 0 || classify_axes(group).columns.empty())
    return {};
  ProductShape shape = shape_of(group, target);
  if (packs_beforehand(shape, target)) shape.packs_columns = false;
  Candidates candidates;
  for (const CpuTiling& tiling : list_tilings(shape, target, most)) {
    candidates.push_back({format("gemm_{}x{}", tiling.tile.rows, tiling.tile.columns()),
                          [=, &target](Plan& plan) { generate_gemm(group, shape, tiling, target, plan); }});
  }
  return candidates;
}

}  // namespace isorun::compiler::schedule
