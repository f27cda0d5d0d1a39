// Contractions without workgroups: register tiles over packed panels.
//
// A task owns a block of rows and columns, whose sums it keeps in scratch. It goes through the summed axes a slab at a
// time, so that a panel of the second factor stays in L1 and the block of the first in L2, and then runs the epilogue.
#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "expr/affine.h"
#include "schedule/generators.h"
#include "schedule/stages.h"
#include "schedule/vector_loop.h"

namespace isorun::schedule {
namespace {

struct Tiling {
  /// The register tile.
  int rows = 1;
  int vectors = 1;
  int lanes = 1;
  /// A task's block, in tiles.
  int64_t row_tiles = 1;
  int64_t panels = 1;
  /// Summed axes before `cut` are walked one step a slab, that one `chunk` steps a slab, and later ones whole.
  size_t cut = 0;
  int64_t chunk = 1;
  /// The steps in a slab, at most.
  int64_t depth = 1;

  int columns() const { return vectors * lanes; }
  int64_t block_rows() const { return row_tiles * rows; }
  int64_t block_columns() const { return panels * columns(); }
};

/// The size of the parts when `total` is cut evenly into parts of at most `most`.
int64_t even_part(int64_t total, int64_t most) {
  return divide_up(total, divide_up(total, std::max<int64_t>(most, 1)));
}

void choose_tile(Tiling& tiling, const Expr& m, const Expr& n, DType type, const Target& target) {
  tiling.lanes = std::max(target.vector_bytes / std::max(byte_size(type), 4), 1);
  // An open size may be far above its hint, so its tile must not be tiny.
  const int64_t rows = std::max<int64_t>(estimate(m), m.is_constant() ? 1 : 4);
  const int64_t columns = std::max<int64_t>(estimate(n), 1);
  // Each row has its address in a scalar register.
  constexpr int kMostRows = 8;
  double best = 0;
  for (int vectors = 1; vectors <= 4; ++vectors) {
    // Beside the sums and one row of the panel, two registers take broadcasts in turn. With one, LLVM spills.
    const int most_rows = std::min((target.vector_registers - vectors - 2) / vectors, kMostRows);
    for (int height = 1; height <= most_rows; ++height) {
      // Cycles a step, with two multiply-adds of latency 4 and two loads a cycle. Loads never come quite free.
      const double loads = height + 1.5 * vectors;
      const double cycles = std::max({height * vectors / 2.0, 4.3, loads / 2}) + 0.05 * loads;
      const double cost = cycles * static_cast<double>(divide_up(rows, height)) *
                          static_cast<double>(divide_up(columns, int64_t{vectors} * tiling.lanes));
      if (best != 0 && cost >= best) continue;
      best = cost;
      tiling.rows = height;
      tiling.vectors = vectors;
    }
  }
}

void choose_slab(Tiling& tiling, const Exprs& summed, int64_t most) {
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
  tiling.depth = tiling.chunk * whole;
}

Tiling choose_tiling(const Expr& batch, const Expr& m, const Expr& n, const Exprs& summed, DType type, bool packs_rows,
                     const Target& target) {
  Tiling tiling;
  choose_tile(tiling, m, n, type, target);
  const int64_t size = byte_size(type);
  choose_slab(tiling, summed, std::max<int64_t>(target.l1_bytes * 3 / 4 / (tiling.columns() * size), 128));

  const int64_t row_tiles = divide_up(std::max<int64_t>(estimate(m), m.is_constant() ? 1 : 16), tiling.rows);
  const int64_t panels = divide_up(std::max<int64_t>(estimate(n), 1), tiling.columns());
  const int64_t steps = std::max<int64_t>(estimate(product(summed)), 1);
  // A second factor that stays in L2 may be swept often, by blocks so low that their sums stay in L1.
  const bool stays_cached = steps * panels * tiling.columns() * size <= target.l2_bytes / 2;
  const int64_t most_rows = stays_cached ? 48 : std::min<int64_t>(target.l2_bytes / 2 / (tiling.depth * size), 256);
  tiling.row_tiles = even_part(row_tiles, most_rows / tiling.rows);
  tiling.panels = even_part(panels, target.l2_bytes / 4 / (tiling.block_rows() * tiling.columns() * size));

  // Narrower blocks give more threads a task, but each packs its rows again.
  constexpr int64_t kWantedTasks = 16;
  constexpr int64_t kLeastTaskWork = 1 << 19;
  const int64_t row_blocks = std::max<int64_t>(estimate(batch), 1) * divide_up(row_tiles, tiling.row_tiles);
  const int64_t least_columns =
      std::max<int64_t>(packs_rows ? 128 : 64, kLeastTaskWork / (tiling.block_rows() * steps));
  const int64_t shared = std::max(panels * row_blocks / kWantedTasks, divide_up(least_columns, tiling.columns()));
  tiling.panels = even_part(panels, std::min(tiling.panels, shared));
  return tiling;
}

/// Whether the tile can read the first factor where it lies.
bool reads_in_place(const Expr& factor, const Exprs& summed, DType type) {
  if (factor.kind() != ExprKind::Load || factor.type() != type || !factor.predicate().is_true()) return false;
  const Expr& address = factor.position()[0];
  return !address.contains(ExprKind::Load) &&
         std::ranges::all_of(summed, [&](const Expr& axis) { return split_affine(address, axis).has_value(); });
}

class Generator {
 public:
  Generator(const Group& group, const Target& target, Plan& plan)
      : group_(group),
        plan_(plan),
        axes_(classify_axes(group)),
        summed_(group.stages[0].inner),
        first_(group.stages[0].values[0]),
        second_(group.stages[0].values[1]),
        type_(group.stages[0].results[0].type()),
        m_(product(extents_of(axes_.rows))),
        n_(product(extents_of(axes_.columns))),
        packs_rows_(!reads_in_place(first_, summed_, type_)),
        tiling_(
            choose_tiling(product(extents_of(axes_.batch)), m_, n_, extents_of(summed_), type_, packs_rows_, target)),
        writer_(plan, target, format("contract_{}x{}", tiling_.rows, tiling_.columns()), product(task_shape())) {}

  void write() {
    const Exprs shape = task_shape();
    Exprs task = delinearize(writer_.group_id(), shape);
    for (size_t i = 0; i < task.size(); ++i) task[i] = writer_.compute_index(task[i], shape[i]);
    batch_ = with({}, axes_.batch, task);
    column_block_ = task.back();
    first_row_ = task.end()[-2] * tiling_.block_rows();
    row_count_ = part_of(m_, first_row_, tiling_.block_rows());
    column_count_ = part_of(n_, column_block_ * tiling_.block_columns(), tiling_.block_columns());

    sums_ = scratch(tiling_.block_rows() * tiling_.block_columns());
    if (packs_rows_) packed_rows_ = scratch(tiling_.block_rows() * tiling_.depth);
    is_prepacked_ = plan_.is_packable(second_) && product(extents_of(summed_)).is_constant();
    panels_ = is_prepacked_ ? pack_weights() : scratch(tiling_.depth * tiling_.columns());

    const Expr slabs = product(slab_shape());
    writer_.when(eq(slabs, 0), [&] { clear_sums(); });
    writer_.loop(slabs, [&](const Expr& slab) { add_slab(slab); });
    finish_block();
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

  static Expr part_of(const Expr& total, const Expr& start, int64_t most) {
    if (known_divisor(total) % most == 0) return most;
    return start.as_int() == 0 ? min(total, most) : min(total - start, most);
  }

  int scratch(int64_t elements) { return writer_.add_memory(kernel::Space::Shared, type_, elements); }

  Exprs task_shape() const {
    Exprs shape = extents_of(axes_.batch);
    shape.push_back(ceil_div(m_, tiling_.block_rows()));
    shape.push_back(ceil_div(n_, tiling_.block_columns()));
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

  Slab slab_at(const Expr& number, const Exprs& position, ExprMap at) const {
    const Expr start = position.back() * tiling_.chunk;
    Slab slab{
        number,
        with(std::move(at), Exprs(summed_.begin(), summed_.begin() + static_cast<ptrdiff_t>(tiling_.cut)), position),
        start, step_shape()};
    slab.extents[0] = part_of(summed_[tiling_.cut].extent(), start, tiling_.chunk);
    return slab;
  }

  ExprMap at_step(const Slab& slab, Exprs step) const {
    step[0] = step[0] + slab.start;
    return with(slab.at, Exprs(summed_.begin() + static_cast<ptrdiff_t>(tiling_.cut), summed_.end()), step);
  }

  static ExprMap at_flat(ExprMap at, const Exprs& axes, const Expr& flat) {
    return with(std::move(at), axes, delinearize(flat, extents_of(axes)));
  }

  Expr second_at(const ExprMap& at, const Expr& column) const {
    const bool is_whole = known_divisor(n_) % tiling_.block_columns() == 0;
    return guard(substitute(second_, at_flat(at, axes_.columns, column)), is_whole ? boolean(true) : lt(column, n_));
  }

  /// Lays the second factor out in the order the tiles read it: batch, column block, slab, panel, step, column.
  int pack_weights() {
    int64_t next_id = passes::kFirstFreeId;
    Exprs axes = axes_.batch;
    const auto add = [&](const Exprs& shape) {
      const Exprs added = make_axes(shape, next_id);
      next_id += std::ssize(shape);
      axes.insert(axes.end(), added.begin(), added.end());
      return added;
    };
    const Expr block = add({task_shape().back()})[0];
    const Exprs slab_position = add(slab_shape());
    const Expr panel = add({tiling_.panels})[0];
    const Exprs step = add(step_shape());
    const Expr column = (block * tiling_.panels + panel) * tiling_.columns() + add({tiling_.columns()})[0];
    const Slab slab = slab_at(0, slab_position, {});
    const Expr inside = lt(slab.start + step[0], summed_[tiling_.cut].extent());
    return plan_.add_packing(axes, guard(second_at(at_step(slab, step), column), inside));
  }

  Expr panel_start(const Slab& slab, const Expr& panel) const {
    if (!is_prepacked_) return 0;
    const Expr batch = substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch_);
    const Expr slab_number = (batch * task_shape().back() + column_block_) * product(slab_shape()) + slab.number;
    return (slab_number * tiling_.panels + panel) * (tiling_.depth * tiling_.columns());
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

  static Exprs appended(Exprs list, const Expr& e) {
    list.push_back(e);
    return list;
  }

  Expr padded_rows() const { return round_up(row_count_, tiling_.rows); }

  /// A row of the block; rows past the end repeat the last one, and their sums are never stored.
  Expr row_at(const Expr& row) {
    const bool is_whole = known_divisor(m_) % tiling_.rows == 0;
    return writer_.compute_index(is_whole ? first_row_ + row : min(first_row_ + row, m_ - 1), m_);
  }

  void pack_rows(const Slab& slab) {
    const int lanes = choose_lanes(slab.extents.back(), writer_.target(), 4);
    writer_.loop(padded_rows(), [&](const Expr& row) {
      const Expr source = substitute(first_, at_flat({}, axes_.rows, row_at(row)));
      fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
        vector_loop(writer_, slab.extents.back(), lanes, [&](const VectorTrip& trip) {
          const Exprs step = appended(outer, trip.position);
          writer_.store(packed_rows_, row * tiling_.depth + linearize(step, step_shape()),
                        cast(type_, guard(substitute(source, at_step(slab, step)), trip.valid)), trip.valid);
        });
        return Exprs{};
      });
    });
  }

  void pack_panel(const Slab& slab, const Expr& panel) {
    const Expr first_column = (column_block_ * tiling_.panels + panel) * tiling_.columns();
    fold_steps(slab.extents, {}, {}, [&](const Exprs& outer, const Exprs&) {
      writer_.loop(slab.extents.back(), [&](const Expr& i) {
        const Exprs step = appended(outer, i);
        for (int v = 0; v < tiling_.vectors; ++v) {
          const Expr column = v * tiling_.lanes + lane_axis(tiling_.lanes);
          writer_.store(panels_, linearize(step, step_shape()) * tiling_.columns() + column,
                        cast(type_, second_at(at_step(slab, step), first_column + column)));
        }
      });
      return Exprs{};
    });
  }

  void add_slab(const Expr& number) {
    const Slab slab = slab_at(number, delinearize(number, slab_shape()), batch_);
    if (packs_rows_) pack_rows(slab);
    writer_.loop(ceil_div(column_count_, tiling_.columns()), [&](const Expr& panel) {
      if (!is_prepacked_) pack_panel(slab, panel);
      writer_.loop(ceil_div(row_count_, tiling_.rows), [&](const Expr& tile) { add_tile(slab, panel, tile); });
    });
  }

  Expr sum_address(const Expr& row, const Expr& column) const { return row * tiling_.block_columns() + column; }

  /// The tiles of a block take turns to fetch the next panel of weights, so that it arrives while they compute.
  void prefetch_next_panel(const Expr& start, const Expr& tile, const Expr& step) {
    const int64_t pace = divide_up(tiling_.columns(), tiling_.row_tiles);
    const Expr ahead = start + tiling_.depth * tiling_.columns() + (tile * tiling_.depth + step) * pace;
    writer_.ir().append({.op = kernel::Op::Prefetch,
                         .memory = writer_.memory_of(panels_),
                         .number = 2,
                         .operands = {writer_.value(ahead)}});
  }

  void add_tile(const Slab& slab, const Expr& panel, const Expr& tile) {
    const Expr lane = lane_axis(tiling_.lanes);
    Exprs addresses;
    Exprs rows;
    for (int r = 0; r < tiling_.rows; ++r) {
      const Expr row = tile * tiling_.rows + r;
      const bool is_whole = known_divisor(m_) % tiling_.rows == 0;
      const Expr source = is_whole ? first_row_ + row : row_at(row);
      rows.push_back(packs_rows_ ? row : substitute(first_, at_flat({}, axes_.rows, source)));
      for (int v = 0; v < tiling_.vectors; ++v) {
        addresses.push_back(sum_address(row, panel * tiling_.columns() + v * tiling_.lanes + lane));
      }
    }

    const Expr start = panel_start(slab, panel);
    const auto add_step = [&](const Exprs& step, Exprs sums) {
      const Expr flat = linearize(step, step_shape());
      Exprs columns;
      for (int v = 0; v < tiling_.vectors; ++v) {
        columns.push_back(
            cast(type_, writer_.load(panels_, start + flat * tiling_.columns() + v * tiling_.lanes + lane)));
      }
      columns = writer_.compute(columns);
      const ExprMap at = at_step(slab, step);
      for (int r = 0; r < tiling_.rows; ++r) {
        const Expr x =
            packs_rows_ ? writer_.load(packed_rows_, rows[r] * tiling_.depth + flat) : substitute(rows[r], at);
        Exprs next;
        for (int v = 0; v < tiling_.vectors; ++v) next.push_back(mul_add(x, columns[v], sums[r * tiling_.vectors + v]));
        std::ranges::copy(writer_.compute(next), sums.begin() + static_cast<ptrdiff_t>(r) * tiling_.vectors);
      }
      return sums;
    };
    // A short innermost extent, such as a window's width, is unrolled whole.
    const int64_t run = slab.extents.back().as_int().value_or(0);
    const int unroll = run > 0 && run <= 9                           ? static_cast<int>(run)
                       : known_divisor(slab.extents.back()) % 2 == 0 ? 2
                                                                     : 1;
    const bool prefetches =
        is_prepacked_ && estimate(plan_.buffers[panels_].elements) * byte_size(type_) > writer_.target().l1_bytes * 4;
    const Exprs sums =
        fold_steps(slab.extents, {}, first_sums(slab, addresses), [&](const Exprs& outer, const Exprs& carried) {
          return writer_.fold(floor_div(slab.extents.back(), unroll), carried, 1, [&](const Expr& i, Exprs inner) {
            if (prefetches) prefetch_next_panel(start, tile, linearize(appended(outer, i * unroll), step_shape()));
            for (int u = 0; u < unroll; ++u) inner = add_step(appended(outer, i * unroll + u), std::move(inner));
            return inner;
          });
        });
    for (size_t i = 0; i < sums.size(); ++i) writer_.store(sums_, addresses[i], sums[i]);
  }

  /// Zeros for the first slab, and the sums so far for the others.
  Exprs first_sums(const Slab& slab, const Exprs& addresses) {
    const kernel::Values zeros(addresses.size(), writer_.ir().constant({type_, tiling_.lanes}, 0));
    if (slab.number.is_constant()) return writer_.wrap(zeros);
    Exprs loads;
    for (const Expr& address : addresses) loads.push_back(writer_.load(sums_, address));
    return writer_.wrap(writer_.ir().branch(
        writer_.value(eq(slab.number, 0)), [&] { return kernel::Values(zeros); },
        [&] { return writer_.values(loads); }));
  }

  void clear_sums() {
    writer_.loop(tiling_.block_rows() * tiling_.panels * tiling_.vectors, [&](const Expr& i) {
      writer_.store(sums_, i * tiling_.lanes + lane_axis(tiling_.lanes), constant(type_, 0));
    });
  }

  void finish_block() {
    const Stage& epilogue = group_.stages[1];
    const Expr first_column = column_block_ * tiling_.block_columns();
    // Lanes must not straddle two rows of the innermost column axis.
    const int64_t period = axes_.columns.size() > 1 ? known_divisor(axes_.columns.back().extent()) : 0;
    const int64_t run = std::gcd(period, tiling_.block_columns());
    const bool is_ragged = period % tiling_.lanes != 0;
    const int lanes = choose_lanes(period == 0 || is_ragged ? column_count_ : Expr(run), writer_.target(), 4);
    writer_.loop(row_count_, [&](const Expr& row) {
      const ExprMap at_row = at_flat(batch_, axes_.rows, writer_.compute_index(first_row_ + row, m_));
      vector_loop(writer_, column_count_, lanes, [&](const VectorTrip& trip) {
        ExprMap at = at_flat(at_row, axes_.columns, first_column + trip.position);
        at[group_.stages[0].results[0]] = writer_.load(sums_, sum_address(row, trip.position));
        writer_.store(instantiate(epilogue, at, trip.valid).stores);
      });
    });
  }

  const Group& group_;
  Plan& plan_;
  ContractAxes axes_;
  Exprs summed_;
  Expr first_;
  Expr second_;
  DType type_;
  Expr m_;
  Expr n_;
  bool packs_rows_;
  Tiling tiling_;
  Writer writer_;

  ExprMap batch_;
  Expr column_block_;
  Expr first_row_;
  Expr row_count_;
  Expr column_count_;
  bool is_prepacked_ = false;
  int sums_ = -1;
  int packed_rows_ = -1;
  int panels_ = -1;
};

}  // namespace

bool contract_cpu(const Group& group, const Target& target, Plan& plan) {
  const Exprs& summed = group.stages[0].inner;
  if (summed.empty() || product(extents_of(summed)).as_int() == 0 || classify_axes(group).columns.empty()) return false;
  Generator(group, target, plan).write();
  return true;
}

}  // namespace isorun::schedule
