// Integer GEMM on 8- or 16-bit inputs and constant weights, by VNNI-style dot products of two or four steps of K.
//
// A task copies a block of rows into scratch, whole and contiguous. Narrow weights are small enough for a register tile
// to take the whole sum at once, so there are no slabs. The accumulators of a chunk of columns wait in L1 for the
// epilogue, which runs along the rows in vectors wide enough to fill a register with bytes.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/quantized.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/generators.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/vector_loop.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Values;

/// Vectors of sums across a tile, and so across a panel of weights.
constexpr int kVectors = 2;
/// A tile's rows must fit in scratch.
constexpr int64_t kMostK = 1 << 18;

/// An operand as `stored` - `zero`, where `zero` is an I16 that is the same all along the sum.
struct IntegerOperand {
  Expr stored;
  Expr zero = constant(DType::I16, 0);
  /// Whether no stored value is larger than kSmallWeight.
  bool is_small = false;

  bool has_zero() const { return zero.as_int() != 0; }
};

/// The operand stored as `type`, U8 or I8, if it can be.
std::optional<IntegerOperand> as_bytes(const Expr& operand, DType type, const Exprs& summed) {
  const auto parts = match_quantized(operand);
  if (!parts || !parts->has_plain_zero_point() || depends_on_any(parts->zero_point_as(DType::I16), summed))
    return std::nullopt;
  const int shift = type == DType::U8 ? (parts->range.low < 0 ? 128 : 0) : (parts->range.high > INT8_MAX ? -128 : 0);
  return IntegerOperand{cast(type, parts->value) + int_constant(type, shift), parts->zero_point_as(DType::I16) + shift,
                        std::max(-(parts->range.low + shift), parts->range.high + shift) <= kSmallWeight};
}

/// How the operands are multiplied.
struct DotScheme {
  IntegerOperand rows;
  IntegerOperand weights;
  /// The steps in one dot product, and the lanes of its result.
  int steps = 2;
  int lanes = 0;
  bool has_small_pairs = false;

  int panel_columns() const { return kVectors * lanes; }
};

DotScheme choose_scheme(const Contraction& group, const Target& target) {
  using enum DType;
  for (const auto& [row_type, weight_type] : {std::pair{U8, I8}, {I8, I8}, {U8, U8}}) {
    const auto rows = as_bytes(group.lhs, row_type, group.inner);
    auto weights = as_bytes(group.rhs, weight_type, group.inner);
    if (!rows || !weights || weights->has_zero()) continue;
    weights->is_small = weights->is_small || group.hints.has_small_weights;
    for (const bool is_small : {false, weights->is_small}) {
      const int lanes = dot_product_lanes(target, row_type, weight_type, is_small);
      if (lanes > 0) return {*rows, *weights, 4, lanes, is_small};
    }
  }
  return {{cast(I16, group.lhs)},
          as_bytes(group.rhs, I8, group.inner).value_or(IntegerOperand{cast(I16, group.rhs)}),
          2,
          dot_product_lanes(target, I16, I16)};
}

/// Lays `element` out by batch, panel, dot product, column and step. Past the last column and step it is zero.
int pack_panels(const Expr& element, const ContractAxes& roles, const Exprs& summed, const DotScheme& scheme,
                Plan& plan) {
  // Keeping apart the axes that no dot product straddles saves dividing to find each weight.
  const bool divides = !summed.empty() && known_divisor(summed.back().extent()) % scheme.steps == 0;
  const auto first_joined = divides ? summed.end() - 1 : summed.begin();
  const Exprs joined(first_joined, summed.end());
  const Expr k = summed.empty() ? Expr(scheme.steps) : product(extents_of(joined));
  const Expr columns = product(extents_of(roles.columns));
  const Exprs own = plan.names.axes(Exprs{ceil_div(columns, scheme.panel_columns()), ceil_div(k, scheme.steps),
                                          scheme.panel_columns(), scheme.steps});
  const Expr column = own[0] * scheme.panel_columns() + own[2];
  const Expr step = own[1] * scheme.steps + own[3];

  Exprs axes = appended(roles.batch, own[0]);
  axes.insert(axes.end(), summed.begin(), first_joined);
  axes.insert(axes.end(), own.begin() + 1, own.end());
  const ExprMap at = with_flat(with_flat({}, roles.columns, column), joined, step);
  return plan.add_packing(axes, predicated(substitute(element, at), lt(column, columns) & lt(step, k)));
}

struct Blocking {
  int tile_rows = 1;
  int64_t block_rows = 1;
  int64_t chunk_columns = 1;
  int64_t chunks_per_task = 1;
};

/// Whole panels that divide the columns if they can, so that the kernel has one kind of chunk.
int64_t choose_chunk(int64_t columns, int panel) {
  constexpr int64_t kWidest = 160;
  constexpr int64_t kUsual = 128;
  if (columns <= kWidest) return columns;
  for (const int64_t width : {kUsual, int64_t{96}, kWidest, int64_t{64}}) {
    if (width % panel == 0 && columns % width == 0) return width;
  }
  return kUsual;
}

Blocking choose_blocking(const ContractAxes& axes, int64_t k, const DotScheme& scheme, const Target& target) {
  constexpr int64_t kLeastDynamicRows = 32;
  const Expr all_rows = product(extents_of(axes.rows));
  const int64_t rows = typical_size(all_rows, kLeastDynamicRows);
  const int64_t columns = estimate(product(extents_of(axes.columns)));

  // Beside the accumulators, registers hold the weights, their zero points, a row's steps and a product.
  Blocking blocking{.tile_rows = std::min((target.vector_registers - 2 * kVectors - 2) / kVectors, 8),
                    .chunk_columns = choose_chunk(columns, scheme.panel_columns())};
  const int64_t fitting = std::min(target.l1_bytes / 2 / (4 * std::max<int64_t>(blocking.chunk_columns, 32)),
                                   target.l2_bytes / 2 / (k * byte_size(scheme.rows.stored.type())));

  // Smaller blocks give more threads a task, but each copies its rows, and fetches and sums its weights, again. These
  // are the costs of that, in multiply-adds for each element.
  constexpr double kRowCost = 4;
  constexpr double kColumnCost = 3;
  const int64_t chunks = divide_up(columns, blocking.chunk_columns);
  const int64_t products = std::clamp<int64_t>(estimate(all_rows), 2, blocking.tile_rows) * blocking.chunk_columns * k;
  const auto tile_cycles = [&](const Area& block) {
    return static_cast<double>(products) / (3 * scheme.lanes) *
           (1 + kRowCost / static_cast<double>(block.columns * blocking.chunk_columns) +
            kColumnCost / static_cast<double>(block.rows * blocking.tile_rows));
  };
  const Area block =
      choose_block(typical_size(product(extents_of(axes.batch))), {divide_up(rows, blocking.tile_rows), chunks},
                   {fitting / blocking.tile_rows, chunks}, tile_cycles);
  blocking.block_rows = block.rows * blocking.tile_rows;
  blocking.chunks_per_task = block.columns;
  return blocking;
}

class IntegerGemm {
 public:
  IntegerGemm(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan)
      : group_(group),
        scheme_(scheme),
        axes_(classify_axes(group)),
        rows_(product(extents_of(axes_.rows))),
        columns_(estimate(product(extents_of(axes_.columns)))),
        k_(estimate(product(extents_of(group.inner)))),
        dots_(divide_up(k_, scheme.steps)),
        blocking_(choose_blocking(axes_, k_, scheme, target)),
        pitch_(divide_up(blocking_.chunk_columns, scheme.lanes) * scheme.lanes),
        weights_(pack_panels(scheme.weights.stored, axes_, group.inner, scheme, plan)),
        zeros_(scheme.weights.zero.is_constant() ? -1 : pack_panels(scheme.weights.zero, axes_, {}, scheme, plan)),
        writer_(plan, target, format("dot{}_{}x{}", scheme.steps, blocking_.tile_rows, scheme.panel_columns()),
                product(task_shape())),
        copies_(writer_.add_memory(kernel::Space::Shared, scheme.rows.stored.type(),
                                   blocking_.block_rows * dots_ * scheme.steps)),
        accumulators_(writer_.add_memory(kernel::Space::Shared, DType::I32, (blocking_.block_rows + 1) * pitch_)) {}

  void write() {
    const Exprs task = writer_.compute_position(writer_.group_id(), task_shape());
    batch_ = with({}, axes_.batch, task);
    first_row_ = task.end()[-2] * blocking_.block_rows;
    row_count_ = part_of(rows_, first_row_, blocking_.block_rows);
    copy_rows();

    const int64_t width = blocking_.chunk_columns;
    const int64_t whole = columns_ / width;
    const Expr first = task.back() * blocking_.chunks_per_task;
    writer_.loop(min(whole - first, blocking_.chunks_per_task),
                 [&](const Expr& i) { write_chunk((first + i) * width, width); });
    if (columns_ % width != 0) {
      writer_.when(gt(first + blocking_.chunks_per_task, whole), [&] { write_chunk(whole * width, columns_ % width); });
    }
    writer_.finish();
  }

 private:
  /// The part of a panel that a tile covers: the panel's number, where its accumulators go, and how many vectors it
  /// has.
  struct Strip {
    Expr panel;
    Expr start;
    int vectors = kVectors;
  };

  Exprs task_shape() const {
    const Exprs shape = appended(extents_of(axes_.batch), ceil_div(rows_, blocking_.block_rows));
    return appended(shape, divide_up(divide_up(columns_, blocking_.chunk_columns), blocking_.chunks_per_task));
  }

  void for_each_row(FunctionRef<void(const Expr&, const ExprMap&)> body) {
    writer_.loop(row_count_, [&](const Expr& row) {
      body(row, with(batch_, axes_.rows, writer_.compute_position(first_row_ + row, extents_of(axes_.rows))));
    });
  }

  void copy_rows() {
    Exprs summed = group_.inner;
    const Expr element = join_run(scheme_.rows.stored, summed);
    const Expr run = summed.back();
    const Expr step = linearize(summed, extents_of(summed));
    const int lanes = choose_lanes(run.extent(), writer_.target(), 4);
    summed.pop_back();
    for_each_row([&](const Expr& row, const ExprMap& at_row) {
      const Expr start = row * dots_ * scheme_.steps;
      run_in_order(writer_, summed, at_row, {}, 1, [&](const ExprMap& at_run, const Exprs&) {
        vector_loop(writer_, run.extent(), lanes, [&](const VectorTrip& trip) {
          const ExprMap at = with(at_run, {run}, {trip.position});
          writer_.store(copies_, start + substitute(step, at), substitute(element, at));
        });
        return Exprs{};
      });
      for (int64_t i = k_; i < dots_ * scheme_.steps; ++i)
        writer_.store(copies_, start + i, constant(element.type(), 0));
    });
  }

  void write_chunk(const Expr& first_column, int64_t width) {
    const int panel = scheme_.panel_columns();
    const Expr batch = substitute(linearize(axes_.batch, extents_of(axes_.batch)), batch_);
    const Expr first_panel = batch * divide_up(columns_, panel) + floor_div(first_column, panel);
    const int64_t vectors = divide_up(width, scheme_.lanes);
    const int64_t whole = vectors / kVectors;
    writer_.loop(whole, [&](const Expr& i) { write_strip({first_panel + i, i * panel}); });
    if (const int rest = static_cast<int>(vectors % kVectors)) write_strip({first_panel + whole, whole * panel, rest});
    finish_chunk(first_column, width);
  }

  /// The rows' zero points come off through the sums of the columns, which are the accumulators of this row of ones.
  Expr row_of_ones() const { return blocking_.block_rows; }

  void write_strip(const Strip& strip) {
    const int height = blocking_.tile_rows;
    const auto rows_from = [](const Expr& first, int64_t count) {
      Exprs rows;
      for (int64_t r = 0; r < count; ++r) rows.push_back(first + r);
      return rows;
    };
    const Expr tiles = floor_div(row_count_, height);
    writer_.loop(tiles, [&](const Expr& tile) { write_tile(strip, rows_from(tile * height, height), false); });

    // The ones join the rows that are left over, so that a single row passes over the weights once.
    const bool needs_ones = scheme_.rows.has_zero();
    const Expr done = tiles * height;
    const Expr has_rest = lt(done, row_count_);
    if (const auto rest = floor_mod(rows_, height).as_int()) {
      if (*rest > 0) writer_.when(has_rest, [&] { write_tile(strip, rows_from(done, *rest), needs_ones); });
    } else {
      writer_.loop(row_count_ - done, [&](const Expr& row) { write_tile(strip, {done + row}, needs_ones); });
    }
    if (needs_ones) writer_.when(!has_rest, [&] { write_tile(strip, {}, true); });
  }

  /// Vector `number` of those that make up line `line` of a packed buffer.
  Expr vector_at(int buffer, const Expr& line, int number) const {
    const int lanes = scheme_.lanes * scheme_.steps;
    return writer_.load(buffer, (line * kVectors + number) * lanes + lane_axis(lanes));
  }

  Exprs load_weights(const Strip& strip, const Expr& dot, const Exprs& zeros) {
    constexpr int kLinesAhead = 64;
    const Expr line = strip.panel * dots_ + dot;
    if (k_ * columns_ > writer_.target().l2_bytes / 2) {
      writer_.prefetch(weights_, (line + kLinesAhead) * scheme_.panel_columns() * scheme_.steps);
    }
    Exprs weights;
    for (int v = 0; v < strip.vectors; ++v) {
      const Expr stored = vector_at(weights_, line, v);
      weights.push_back(scheme_.steps == 2 ? cast(DType::I16, stored) - zeros[v] : stored);
    }
    return weights;
  }

  Expr load_steps(const Expr& row, const Expr& dot) {
    if (row == row_of_ones())
      return writer_.wrap(writer_.ir().constant({scheme_.rows.stored.type(), scheme_.steps}, 1));
    return writer_.load(copies_, (row * dots_ + dot) * scheme_.steps + lane_axis(scheme_.steps));
  }

  void write_tile(const Strip& strip, Exprs rows, bool sums_columns) {
    if (sums_columns) rows.push_back(row_of_ones());
    Exprs zeros;
    for (int v = 0; v < strip.vectors; ++v) {
      zeros.push_back(zeros_ < 0 ? scheme_.weights.zero : writer_.compute({vector_at(zeros_, strip.panel, v)})[0]);
    }
    const auto add_dot = [&](const Expr& dot, const Exprs& carried) {
      Exprs steps;
      for (const Expr& row : rows) steps.push_back(load_steps(row, dot));
      return RegisterTile::add_dots(writer_, steps, load_weights(strip, dot, zeros), carried, scheme_.has_small_pairs);
    };
    const Values start(rows.size() * strip.vectors, writer_.ir().constant({DType::I32, scheme_.lanes}, 0));
    const Exprs accumulators = writer_.fold(dots_, writer_.wrap(start), scheme_.lanes, add_dot);
    for (int i = 0; i < std::ssize(accumulators); ++i) {
      const Expr column = strip.start + i % strip.vectors * scheme_.lanes + lane_axis(scheme_.lanes);
      writer_.store(accumulators_, rows[i / strip.vectors] * pitch_ + column, accumulators[i]);
    }
  }

  void finish_chunk(const Expr& first_column, int64_t width) {
    const int lanes = choose_lanes(width, writer_.target(), 4);
    for_each_row([&](const Expr& row, const ExprMap& at_row) {
      const Expr zero = writer_.compute({cast(DType::I32, substitute(scheme_.rows.zero, at_row))})[0];
      vector_loop(writer_, width, lanes, [&](const VectorTrip& trip) {
        Expr sum = writer_.load(accumulators_, row * pitch_ + trip.position);
        if (scheme_.rows.has_zero())
          sum = sum - zero * writer_.load(accumulators_, row_of_ones() * pitch_ + trip.position);
        ExprMap at = with_flat(at_row, axes_.columns, first_column + trip.position);
        at[group_.accumulator] = sum;
        writer_.store(instantiate(group_.epilogue, at));
      });
    });
  }

  const Contraction& group_;
  const DotScheme& scheme_;
  ContractAxes axes_;
  Expr rows_;
  int64_t columns_;
  int64_t k_;
  /// Dot products in a whole sum.
  int64_t dots_;
  Blocking blocking_;
  /// From one row of `accumulators_` to the next.
  int64_t pitch_;
  int weights_;
  int zeros_;
  Writer writer_;
  int copies_;
  int accumulators_;

  ExprMap batch_;
  Expr first_row_;
  Expr row_count_;
};

}  // namespace

Candidates integer_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  const auto fits = [](const Expr& e) {
    return e.type() == DType::I16 || (is_integer(e.type()) && bit_width(e.type()) <= 8);
  };
  const int64_t k = product(extents_of(group.inner)).as_int().value_or(0);
  if (group.accumulator.type() != DType::I32 || !fits(group.lhs) || !fits(group.rhs) || k < 2 || k > kMostK ||
      !is_packable(group.buffers, group.rhs) || classify_axes(group).columns.empty()) {
    return {};
  }
  const DotScheme scheme = choose_scheme(group, target);
  if (scheme.lanes == 0) return {};
  return {{"integer_gemm", [=, &target](Plan& plan) {
             Contraction spread = group;
             spread_constants(spread, plan);
             IntegerGemm(spread, scheme, target, plan).write();
           }}};
}

}  // namespace isorun::compiler::schedule
