// GEMM on 8-bit or 16-bit integers or BF16, by dot products of two or four steps of K in vectors.
//
// A task copies a block of rows into scratch, whole and contiguous. Narrow weights are small enough for a register tile
// to take the whole sum at once, so there are no slabs. The accumulators of a chunk of columns wait in L1 for the
// epilogue, which runs along the rows in vectors wide enough to fill a register with bytes.
#include <algorithm>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/contract.h"
#include "compiler/schedule/cpu/dot_block.h"
#include "compiler/schedule/cpu/dot_operands.h"
#include "compiler/schedule/cpu/sign_gemm.h"
#include "compiler/schedule/cpu/tile_gemm.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/generators.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Values;

constexpr int kVectors = DotScheme::kVectors;
/// A tile's rows must fit in scratch.
constexpr int64_t kMostK = 1 << 18;

class DotGemm {
 public:
  DotGemm(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan)
      : group_(group),
        scheme_(scheme),
        axes_(classify_axes(group)),
        rows_(product(extents_of(axes_.rows))),
        columns_(estimate(product(extents_of(axes_.columns)))),
        k_(estimate(product(extents_of(group.inner)))),
        dots_(scheme.dots(k_)),
        copy_pitch_(dots_ * scheme.steps()),
        blocking_(choose_dot_blocking(axes_, k_, scheme, target)),
        pitch_(divide_up(blocking_.chunk_columns, scheme.lanes()) * scheme.lanes()),
        weights_(pack_second(group, scheme, target, plan)),
        zeros_(scheme.weights.zero.is_constant() ? -1
                                                 : pack_panels(scheme.weights.zero, axes_, {}, scheme, target, plan)),
        writer_(plan, target, format("dot{}_{}x{}", scheme.steps(), blocking_.tile_rows, scheme.panel_columns()),
                DotBlock::task_count(group, blocking_)),
        block_(writer_, group, blocking_),
        copies_(writer_.add_memory(kernel::Space::Shared, scheme.rows.stored.type(),
                                   blocking_.most_rows() * copy_pitch_ + kLineSlack)),
        accumulators_(
            writer_.add_memory(kernel::Space::Shared, scheme.unit.accumulator, (blocking_.most_rows() + 1) * pitch_)) {}

  void write() {
    copy_rows();
    block_.for_each_chunk([&](const Expr& first_column, int64_t width) { write_chunk(first_column, width); });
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

  void copy_rows() {
    block_.for_each_row([&](const Expr& row, const ExprMap& at_row) {
      copy_line(writer_, scheme_.rows.stored, group_.inner, at_row, copies_, row * copy_pitch_, copy_pitch_);
    });
  }

  void write_chunk(const Expr& first_column, int64_t width) {
    const int panel = scheme_.panel_columns();
    const Expr first_panel = block_.panel_at(first_column, panel);
    const int64_t vectors = divide_up(width, scheme_.lanes());
    const int64_t whole = vectors / kVectors;
    writer_.loop(whole, [&](const Expr& i) { write_strip({first_panel + i, i * panel}); });
    if (const int rest = static_cast<int>(vectors % kVectors)) write_strip({first_panel + whole, whole * panel, rest});
    finish_rows(first_column, width);
  }

  /// The rows' zero points come off through the sums of the columns, which are the accumulators of this row of ones.
  Expr row_of_ones() const { return blocking_.most_rows(); }

  /// The elements of `weights_` in one dot product of a vector.
  int vector_elements() const {
    return scheme_.lanes() * (writer_.describe(weights_).type == DType::U32 ? 1 : scheme_.steps());
  }

  void write_strip(const Strip& strip) {
    const int height = blocking_.tile_rows;
    const auto rows_from = [](const Expr& first, int64_t count) {
      Exprs rows;
      for (int64_t r = 0; r < count; ++r) rows.push_back(first + r);
      return rows;
    };
    const Expr tiles = floor_div(block_.row_count(), height);
    writer_.loop(tiles, [&](const Expr& tile) { write_tile(strip, rows_from(tile * height, height), false); });

    // The ones join the rows that are left over, so that a single row passes over the weights once.
    const bool needs_ones = scheme_.rows.has_zero();
    const Expr done = tiles * height;
    const Expr has_rest = lt(done, block_.row_count());
    if (const auto rest = floor_mod(rows_, height).as_int()) {
      if (*rest > 0) writer_.when(has_rest, [&] { write_tile(strip, rows_from(done, *rest), needs_ones); });
    } else {
      writer_.loop(block_.row_count() - done, [&](const Expr& row) { write_tile(strip, {done + row}, needs_ones); });
    }
    if (needs_ones) writer_.when(!has_rest, [&] { write_tile(strip, {}, true); });
  }

  /// Vector `number` of those that make up line `line` of a packed buffer.
  Expr vector_at(int buffer, const Expr& line, int number) const {
    const int lanes = vector_elements();
    return writer_.load(buffer, (line * kVectors + number) * lanes + lane_axis(lanes));
  }

  Exprs load_weights(const Strip& strip, const Expr& dot, const Exprs& zeros) {
    constexpr int kLinesAhead = 64;
    const Expr line = strip.panel * dots_ + dot;
    if (k_ * columns_ * byte_size(scheme_.weights.stored.type()) > writer_.target().l2_bytes / 2) {
      writer_.prefetch(weights_, (line + kLinesAhead) * kVectors * vector_elements());
      if (scheme_.lanes() == 16) writer_.prefetch(weights_, ((line + kLinesAhead) * kVectors + 1) * vector_elements());
    }
    Exprs weights;
    for (int v = 0; v < strip.vectors; ++v) {
      const Expr stored = vector_at(weights_, line, v);
      weights.push_back(scheme_.unit.rhs == DType::I16 ? cast(DType::I16, stored) - zeros[v] : stored);
    }
    return weights;
  }

  Expr load_steps(const Expr& row, const Expr& dot) {
    if (row == row_of_ones())
      return writer_.wrap(writer_.ir().constant({scheme_.rows.stored.type(), scheme_.steps()}, 1));
    return writer_.load(copies_, row * copy_pitch_ + dot * scheme_.steps() + lane_axis(scheme_.steps()));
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
      return RegisterTile::add_dots(writer_, steps, load_weights(strip, dot, zeros), carried,
                                    scheme_.unit.needs_small_pairs);
    };
    const Values start(rows.size() * strip.vectors,
                       writer_.ir().constant({scheme_.unit.accumulator, scheme_.lanes()}, 0));
    const Exprs accumulators = writer_.fold(dots_, writer_.wrap(start), scheme_.lanes(), add_dot);
    for (int i = 0; i < std::ssize(accumulators); ++i) {
      const Expr column = strip.start + i % strip.vectors * scheme_.lanes() + lane_axis(scheme_.lanes());
      writer_.store(accumulators_, rows[i / strip.vectors] * pitch_ + column, accumulators[i]);
    }
  }

  void finish_rows(const Expr& first_column, int64_t width) {
    block_.for_each_row([&](const Expr& row, const ExprMap& at_row) {
      const Expr zero = writer_.compute({cast(DType::I32, substitute(scheme_.rows.zero, at_row))})[0];
      block_.finish_row(at_row, first_column, width, [&](const Expr& column) {
        const Expr sum = writer_.load(accumulators_, row * pitch_ + column);
        return scheme_.rows.has_zero() ? sum - zero * writer_.load(accumulators_, row_of_ones() * pitch_ + column)
                                       : sum;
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
  /// From one row of `copies_` to the next.
  int64_t copy_pitch_;
  DotBlocking blocking_;
  /// From one row of `accumulators_` to the next.
  int64_t pitch_;
  int weights_;
  int zeros_;
  Writer writer_;
  DotBlock block_;
  int copies_;
  int accumulators_;
};

}  // namespace

Candidates dot_gemm_cpu(const Contraction& group, const Target& target, size_t /*most*/) {
  const int64_t k = product(extents_of(group.inner)).as_int().value_or(0);
  if (k < 2 || k > kMostK || classify_axes(group).columns.empty()) return {};
  const auto scheme = choose_dot_scheme(group, target);
  if (!scheme) return {};
  if (scheme->uses_tiles())
    return {{"tile_gemm", [=, &target](Plan& plan) { multiply_in_tiles(group, *scheme, target, plan); }}};
  return {{"dot_gemm", [=, &target](Plan& plan) {
             Contraction spread = group;
             spread_constants(spread, plan);
             plan.allow_overwrites(spread);
             if (scheme->splits_signs) return multiply_by_signs(spread, *scheme, target, plan);
             DotGemm(spread, *scheme, target, plan).write();
           }}};
}

}  // namespace isorun::compiler::schedule
