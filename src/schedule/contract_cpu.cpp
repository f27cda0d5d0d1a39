// Contractions without workgroups: register tiles over packed panels.
//
// A task owns a block of rows and columns. If the sum is short and the epilogue light, each tile goes straight from its
// registers through the epilogue. Otherwise the block's sums are kept in scratch, the summed axes are taken a slab at a
// time, so that both factors stay in cache, and the epilogue runs last.
#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "expr/affine.h"
#include "schedule/cpu_tiling.h"
#include "schedule/generators.h"
#include "schedule/stages.h"
#include "schedule/vector_loop.h"

namespace isorun::schedule {
namespace {

/// Whether the tile can read the first factor where it lies.
bool reads_in_place(const Expr& factor, const Exprs& summed, DType type) {
  if (factor.kind() != ExprKind::Load || factor.type() != type || !factor.predicate().is_true()) return false;
  const Expr& address = factor.position()[0];
  return !address.contains(ExprKind::Load) &&
         std::ranges::all_of(summed, [&](const Expr& axis) { return split_affine(address, axis).has_value(); });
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

ProductShape shape_of(const Group& group, const Plan& plan) {
  const ContractAxes axes = classify_axes(group);
  const Stage& sum = group.stages[0];
  const DType type = sum.results[0].type();
  return {.batch = product(extents_of(axes.batch)),
          .rows = product(extents_of(axes.rows)),
          .columns = product(extents_of(axes.columns)),
          .summed = extents_of(sum.inner),
          .type = type,
          .packs_rows = !reads_in_place(sum.values[0], sum.inner, type),
          .packs_columns = !plan.is_packable(sum.values[1]) || !product(extents_of(sum.inner)).is_constant()};
}

/// Lays the second factor out by batch, panel, step and column.
int pack_weights(const Group& group, int panel_columns, Plan& plan) {
  const ContractAxes roles = classify_axes(group);
  const Expr columns = product(extents_of(roles.columns));
  const Expr panel = axis(passes::kFirstFreeId, ceil_div(columns, panel_columns));
  const Expr within = axis(passes::kFirstFreeId + 1, panel_columns);
  Exprs axes = appended(roles.batch, panel);
  axes.insert(axes.end(), group.stages[0].inner.begin(), group.stages[0].inner.end());
  const Expr column = panel * panel_columns + within;
  const Expr element = substitute(group.stages[0].values[1], with_flat({}, roles.columns, column));
  return plan.add_packing(appended(axes, within), guard(element, lt(column, columns)));
}

/// Where there are several column axes, lays out the epilogue's constants over them all, so that no vector gathers.
void spread_constants(Group& group, Plan& plan) {
  const Exprs columns = classify_axes(group).columns;
  if (columns.size() == 1 || !product(extents_of(columns)).is_constant()) return;
  const auto is_column = [&](const Expr& axis) { return std::ranges::count(columns, axis) != 0; };
  for (Store& store : group.stages[1].stores) {
    store.value = transform(store.value, ExprKind::Load, [&](const Expr& load) {
      if (!plan.is_packable(load) || !std::ranges::all_of(collect(load, ExprKind::Axis), is_column)) return load;
      return plan.load(plan.add_packing(columns, load), linearize(columns, extents_of(columns)));
    });
  }
  group.buffers = plan.buffers;
}

class Generator {
 public:
  /// `weights` is the packed second factor, unless the shape says that tasks pack it.
  Generator(const Group& group, const ProductShape& shape, const CpuTiling& tiling, int weights, const Target& target,
            Plan& plan)
      : group_(group),
        shape_(shape),
        tiling_(tiling),
        tile_(tiling.tile),
        axes_(classify_axes(group)),
        summed_(group.stages[0].inner),
        first_(group.stages[0].values[0]),
        second_(group.stages[0].values[1]),
        writer_(plan, target, format("contract_{}x{}", tile_.rows, tile_.columns()), product(task_shape())),
        panels_(weights) {}

  void write() {
    const Exprs task = writer_.compute_position(writer_.group_id(), task_shape());
    batch_ = with({}, axes_.batch, task);
    first_row_ = task.end()[-2] * tiling_.block_rows();
    first_column_ = task.back() * tiling_.block_columns();
    row_count_ = part_of(shape_.rows, first_row_, tiling_.block_rows());
    column_count_ = part_of(shape_.columns, first_column_, tiling_.block_columns());
    if (shape_.packs_rows) packed_rows_ = scratch(tiling_.block_rows() * tiling_.depth);
    if (shape_.packs_columns) panels_ = scratch(tiling_.depth * tile_.columns());

    const Expr slabs = product(slab_shape());
    if (slabs.as_int() == 1 && shape_.columns.is_constant() && axes_.columns.size() == 1 &&
        is_light(group_.stages[1])) {
      add_slab(0);
    } else {
      sums_ = scratch(tiling_.block_rows() * tiling_.block_columns());
      writer_.when(eq(slabs, 0), [&] { clear_sums(); });
      writer_.loop(slabs, [&](const Expr& slab) { add_slab(slab); });
      finish_block();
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

  /// The columns of a tile: where they start in the block, and how many there are.
  struct Strip {
    Expr start;
    int width = 0;
  };

  int scratch(int64_t elements) { return writer_.add_memory(kernel::Space::Shared, shape_.type, elements); }

  Exprs task_shape() const {
    Exprs shape = extents_of(axes_.batch);
    shape.push_back(ceil_div(shape_.rows, tiling_.block_rows()));
    shape.push_back(ceil_div(shape_.columns, tiling_.block_columns()));
    return shape;
  }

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
    Slab slab{number, with(batch_, fixed, position), position.back() * tiling_.chunk, step_shape()};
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
    const Expr batch = substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch_);
    const Expr panel = batch * ceil_div(shape_.columns, width) + floor_div(first_column_ + column, width);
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

  /// The row axes at a row of the block. Rows past the end repeat the last one.
  ExprMap at_row(const Expr& row) {
    const Expr last = shape_.rows - 1;
    const Exprs extents = extents_of(axes_.rows);
    return with(batch_, axes_.rows, writer_.compute_position(min(first_row_ + row, last), extents));
  }

  /// The same for each row of a tile. Where tiles fit the innermost row axis, their addresses differ by constants.
  std::vector<ExprMap> rows_of(const Expr& tile) {
    std::vector<ExprMap> rows;
    Exprs extents = extents_of(axes_.rows);
    if (extents.empty() || known_divisor(extents.back()) % tile_.rows != 0) {
      for (int r = 0; r < tile_.rows; ++r) rows.push_back(at_row(tile * tile_.rows + r));
      return rows;
    }
    extents.back() = floor_div(extents.back(), tile_.rows);
    const Exprs first = writer_.compute_position(floor_div(first_row_, tile_.rows) + tile, extents);
    for (int r = 0; r < tile_.rows; ++r) {
      Exprs position = first;
      position.back() = position.back() * tile_.rows + r;
      rows.push_back(with(batch_, axes_.rows, position));
    }
    return rows;
  }

  void pack_rows(const Slab& slab) {
    const int lanes = choose_lanes(slab.extents.back(), writer_.target(), 4);
    writer_.loop(round_up(row_count_, tile_.rows), [&](const Expr& row) {
      const Expr source = substitute(first_, at_row(row));
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        vector_loop(writer_, slab.extents.back(), lanes, [&](const VectorTrip& trip) {
          const Exprs step = appended(outer, trip.position);
          writer_.store(packed_rows_, row * tiling_.depth + linearize(step, step_shape()),
                        cast(shape_.type, guard(substitute(source, at_step(slab, step)), trip.valid)), trip.valid);
        });
        return Exprs{};
      });
    });
  }

  void pack_panel(const Slab& slab, const Strip& strip) {
    const auto pack = [&](bool is_whole) {
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        writer_.loop(slab.extents.back(), [&](const Expr& i) {
          const Exprs step = appended(outer, i);
          for (int first = 0; first < strip.width; first += tile_.lanes) {
            const Expr within = first + lane_axis(tile_.lanes);
            const Expr column = first_column_ + strip.start + within;
            const Expr element = substitute(second_, with_flat(at_step(slab, step), axes_.columns, column));
            const Expr inside = is_whole ? lt(within, strip.width) : lt(column, shape_.columns);
            writer_.store(panels_, linearize(step, step_shape()) * tile_.columns() + within,
                          cast(shape_.type, guard(element, inside)));
          }
        });
        return Exprs{};
      });
    };
    const bool has_exact_strips = shape_.columns.is_constant() || known_divisor(shape_.columns) % strip.width == 0;
    const Expr is_whole = has_exact_strips ? boolean(true) : le(strip.start + strip.width, column_count_);
    writer_.when(is_whole, [&] { pack(true); });
    writer_.when(!is_whole, [&] { pack(false); });
  }

  /// With a fixed number of columns the last strip is as narrow as it can be; otherwise it is padded.
  void for_each_strip(FunctionRef<void(const Strip&)> body) {
    const int width = tile_.columns();
    const int64_t columns = shape_.columns.as_int().value_or(0);
    const int rest = static_cast<int>(columns % width);
    const Expr whole = rest == 0 ? ceil_div(column_count_, width) : floor_div(column_count_, width);
    writer_.loop(whole, [&](const Expr& i) { body({i * width, width}); });
    if (rest == 0) return;
    writer_.when(ge(first_column_ + tiling_.block_columns(), columns),
                 [&] { body({(columns - rest) % tiling_.block_columns(), rest}); });
  }

  void add_slab(const Expr& number) {
    const Slab slab = slab_at(number);
    if (shape_.packs_rows) pack_rows(slab);
    const Expr tiles = ceil_div(row_count_, tile_.rows);
    if (tiling_.rows_first) {
      writer_.loop(tiles,
                   [&](const Expr& tile) { for_each_strip([&](const Strip& strip) { add_tile(slab, strip, tile); }); });
      return;
    }
    for_each_strip([&](const Strip& strip) {
      if (shape_.packs_columns) pack_panel(slab, strip);
      writer_.loop(tiles, [&](const Expr& tile) { add_tile(slab, strip, tile); });
    });
  }

  Expr sum_address(const Expr& row, const Expr& column) const { return row * tiling_.block_columns() + column; }

  /// The tiles of a block take turns to fetch the next panel of weights, so that it arrives while they compute.
  void prefetch_next_panel(const Slab& slab, const Strip& strip, const Expr& tile, const Expr& step) {
    const int width = tile_.columns();
    const Expr goes_on = lt(strip.start + width, column_count_) | eq(slab.number + 1, product(slab_shape()));
    const Expr next =
        select(goes_on, panel_address(slab, strip.start + width), panel_address(slab, 0) + tiling_.depth * width);
    writer_.prefetch(panels_, next + (tile * tiling_.depth + step) * divide_up(width, tiling_.row_tiles));
  }

  /// A short sum would otherwise wait for the lines that the epilogue loads and stores, unless they stay in L2.
  void prefetch_next_outputs(const std::vector<ExprMap>& rows, const Strip& strip) {
    constexpr int64_t kLine = 64;
    const int64_t size = byte_size(shape_.type);
    if (axes_.rows.empty() || estimate(shape_.rows * shape_.columns) * size <= writer_.target().l2_bytes) return;
    for (const Store& store : group_.stages[1].stores) {
      for (const Expr& access :
           collect(Exprs{store.value, writer_.load(store.buffer, store.address)}, ExprKind::Load)) {
        const Expr& address = access.position()[0];
        const int64_t ahead = tile_.rows * typical_stride(address, axes_.rows.back());
        if (ahead == 0 || typical_stride(address, axes_.columns[0]) != 1 || address.contains(ExprKind::Load)) continue;
        for (const ExprMap& row : rows) {
          for (int64_t first = 0; first < strip.width; first += kLine / size) {
            const ExprMap at = with(row, axes_.columns, {first_column_ + strip.start + first});
            writer_.prefetch(static_cast<int>(access.id()), substitute(address, at) + ahead);
          }
        }
      }
    }
  }

  bool prefetches() const {
    const int64_t bytes = estimate(product(shape_.summed) * shape_.columns) * byte_size(shape_.type);
    return !shape_.packs_columns && !tiling_.rows_first && tile_.rows > 1 && bytes > writer_.target().l1_bytes;
  }

  /// False where a slab holds only padding for all these rows of the first factor, as in widely dilated convolutions.
  Expr meets_input(const Slab& slab, const Exprs& firsts) const {
    if (first_.kind() != ExprKind::Load || first_.predicate().contains(ExprKind::Load)) return boolean(true);
    for (const Expr& axis : std::span(summed_).subspan(tiling_.cut)) {
      if (depends_on(first_.predicate(), axis)) return boolean(true);
    }
    Expr any = boolean(false);
    for (const Expr& first : firsts) {
      if (first.kind() == ExprKind::Load) any = any | substitute(first.predicate(), slab.at);
    }
    return any;
  }

  void add_tile(const Slab& slab, const Strip& strip, const Expr& tile) {
    const std::vector<ExprMap> rows = rows_of(tile);
    const Expr lane = lane_axis(tile_.lanes);
    Exprs columns;
    for (int first = 0; first < strip.width; first += tile_.lanes) columns.push_back(strip.start + first);
    Exprs firsts;
    Exprs addresses;
    for (int r = 0; r < tile_.rows; ++r) {
      firsts.push_back(substitute(first_, rows[r]));
      for (const Expr& column : columns) addresses.push_back(sum_address(tile * tile_.rows + r, column + lane));
    }
    for (Expr& column : columns) column = panel_address(slab, column) + lane;

    const auto add_step = [&](const Exprs& step, Exprs sums) {
      const Expr flat = linearize(step, step_shape());
      const ExprMap at = at_step(slab, step);
      Exprs scalars;
      for (int r = 0; r < tile_.rows; ++r) {
        const Expr packed = (tile * tile_.rows + r) * tiling_.depth + flat;
        scalars.push_back(shape_.packs_rows ? writer_.load(packed_rows_, packed) : substitute(firsts[r], at));
      }
      Exprs vectors;
      for (const Expr& column : columns) {
        vectors.push_back(cast(shape_.type, writer_.load(panels_, column + flat * tiling_.panel_columns)));
      }
      return RegisterTile::add_step(writer_, scalars, vectors, std::move(sums));
    };
    const Expr& run = slab.extents.back();
    const int64_t unroll = unroll_for(run);
    if (sums_ < 0) prefetch_next_outputs(rows, strip);
    const Expr trips = select(meets_input(slab, firsts), floor_div(run, unroll), 0);
    const Exprs start = tile_.resume(writer_, eq(slab.number, 0), sums_, addresses, shape_.type);
    const Exprs sums = fold_steps(slab.extents, {}, start, [&](const Exprs& outer, const Exprs& carried) {
      return writer_.fold(trips, carried, 1, [&](const Expr& i, Exprs inner) {
        if (prefetches()) prefetch_next_panel(slab, strip, tile, linearize(appended(outer, i * unroll), step_shape()));
        for (int u = 0; u < unroll; ++u) inner = add_step(appended(outer, i * unroll + u), std::move(inner));
        return inner;
      });
    });
    if (sums_ < 0) return finish_tile(rows, strip, sums);
    for (size_t i = 0; i < sums.size(); ++i) writer_.store(sums_, addresses[i], sums[i]);
  }

  void clear_sums() {
    writer_.loop(tiling_.block_rows() * tiling_.column_tiles * tile_.vectors, [&](const Expr& i) {
      writer_.store(sums_, i * tile_.lanes + lane_axis(tile_.lanes), constant(shape_.type, 0));
    });
  }

  void finish(const ExprMap& row, const Expr& column, const Expr& sum, const Expr& valid = boolean(true)) {
    ExprMap at = with_flat(row, axes_.columns, first_column_ + column);
    at[group_.stages[0].results[0]] = sum;
    writer_.store(instantiate(group_.stages[1], at, valid).stores);
  }

  /// A row that is repeated stores the same values again.
  void finish_tile(const std::vector<ExprMap>& rows, const Strip& strip, const Exprs& sums) {
    auto sum = sums.begin();
    for (const ExprMap& row : rows) {
      for (int first = 0; first < strip.width; first += tile_.lanes) {
        const int lanes = std::min(tile_.lanes, strip.width - first);
        const kernel::Value part = writer_.ir().extract(writer_.value(*sum++), 0, lanes);
        finish(row, strip.start + first + lane_axis(lanes), writer_.wrap(part));
      }
    }
  }

  void finish_block() {
    const int lanes = choose_lanes(column_count_, writer_.target(), 4);
    writer_.loop(row_count_, [&](const Expr& row) {
      const ExprMap at = at_row(row);
      vector_loop(writer_, column_count_, lanes, [&](const VectorTrip& trip) {
        finish(at, trip.position, writer_.load(sums_, sum_address(row, trip.position)), trip.valid);
      });
    });
  }

  const Group& group_;
  const ProductShape& shape_;
  const CpuTiling& tiling_;
  const RegisterTile& tile_;
  ContractAxes axes_;
  Exprs summed_;
  Expr first_;
  Expr second_;
  Writer writer_;

  ExprMap batch_;
  Expr first_row_;
  Expr first_column_;
  Expr row_count_;
  Expr column_count_;
  int panels_;
  int sums_ = -1;
  int packed_rows_ = -1;
};

}  // namespace

bool contract_cpu(const Group& source, const Target& target, Plan& plan) {
  const Exprs& summed = source.stages[0].inner;
  if (summed.empty() || product(extents_of(summed)).as_int() == 0 || classify_axes(source).columns.empty())
    return false;
  Group group = source;
  spread_constants(group, plan);
  ProductShape shape = shape_of(group, plan);
  const CpuTiling tiling = choose_tiling(shape, target);
  const int weights = shape.packs_columns ? -1 : pack_weights(group, tiling.panel_columns, plan);

  // A single row, as in decoding one token, gets a kernel of its own.
  const Expr is_one_row = known_divisor(shape.rows) == 1 ? eq(shape.rows, 1) : boolean(false);
  if (!is_one_row.is_true()) {
    Generator(group, shape, tiling, weights, target, plan).write();
    plan.launches.back().run_only_if(!is_one_row);
  }
  if (is_one_row.is_false()) return true;
  if (shape.packs_columns) {
    // Packing a factor that is used once would cost more than the product.
    group.buffers = plan.buffers;
    rows_cpu(contraction_as_rows(group), target, plan);
  } else {
    shape.rows = 1;
    Generator(group, shape, one_row_tiling(shape, tiling), weights, target, plan).write();
  }
  plan.launches.back().run_only_if(is_one_row);
  return true;
}

}  // namespace isorun::schedule
